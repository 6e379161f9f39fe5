// Package hints finds the flags that a message names, and that the command which shows it lacks.
package hints

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var (
	flagInText = regexp.MustCompile("(?:^|[\\s(/'\"`])(--[a-z][\\w-]*|-[a-zA-Z])\\b")
	// ownCommand matches a command of stride's within a message, with its arguments and flags.
	ownCommand = regexp.MustCompile(
		`\bstride((?: [a-z]+){1,2})((?: [A-Z%][\w%]*| node\d| -[\w-]+(?: [^-\s;,]+)?)*)`)
	// otherCommand matches the words for another program or another run, which go on to the end of its clause.
	otherCommand = regexp.MustCompile(`\b(sudo|docker|kubectl|ping|ethtool|ip|tc|ulimit|gdscheck|numactl|mlnx_qos|` +
		`mpirun|sinfo|ib_(\w+|%s)|a container|in a container, pass|measure again with) [^;,\n]*`)
)

// serversFlags are named to a client as the server's, which is another command.
var serversFlags = []string{"--max-qps", "--max-memory", "--open", "--scratch"}

// Miss is a flag that a command lacks.
type Miss struct{ Command, Flag string }

// Misses holds a message to each of the commands that may show it, such as "write bw". A flag within a whole
// command line is held to that line's command instead.
func Misses(root *cobra.Command, message string, shownBy ...string) []Miss {
	var misses []Miss
	hold := func(text, command string) {
		cmd := find(root, command)
		for _, flag := range flagsIn(text) {
			if !hasFlag(cmd, flag) {
				misses = append(misses, Miss{command, flag})
			}
		}
	}
	rest := ownCommand.ReplaceAllStringFunc(message, func(line string) string {
		match := ownCommand.FindStringSubmatch(line)
		command := strings.TrimSpace(match[1])
		if find(root, command).HasSubCommands() {
			return line // it is prose, such as "stride reads"
		}
		hold(match[2], command)
		return ""
	})
	rest = otherCommand.ReplaceAllString(rest, "")
	for _, command := range shownBy {
		hold(rest, command)
	}
	return slices.DeleteFunc(misses, func(miss Miss) bool { return slices.Contains(serversFlags, miss.Flag) })
}

// find falls back on the nearest command above.
func find(root *cobra.Command, command string) *cobra.Command {
	cmd, _, _ := root.Find(strings.Fields(command))
	return cmd
}

func flagsIn(text string) (flags []string) {
	for _, match := range flagInText.FindAllStringSubmatch(text, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// hasFlag is true of a group if any command in it has the flag. perftest's programs parse their own.
func hasFlag(cmd *cobra.Command, flag string) bool {
	cmd.InitDefaultHelpFlag()
	long, isLong := strings.CutPrefix(flag, "--")
	if isLong && cmd.Flag(long) != nil || !isLong && cmd.Flags().ShorthandLookup(flag[1:]) != nil {
		return true
	}
	return cmd.DisableFlagParsing || slices.ContainsFunc(cmd.Commands(), func(sub *cobra.Command) bool {
		return !sub.DisableFlagParsing && hasFlag(sub, flag)
	})
}
