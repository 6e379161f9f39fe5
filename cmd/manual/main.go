// Command manual writes stride's man pages and shell completions into a folder. It is a program of
// its own so that stride does not carry a Markdown renderer.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"stride/internal/cli"
	"stride/internal/version"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root := cli.Commands()
	root.DisableAutoGenTag = true
	root.InitDefaultCompletionCmd()
	asMarkdown(root)
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(dir, "stride.bash"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "stride.zsh")),
		root.GenFishCompletionFile(filepath.Join(dir, "stride.fish"), true),
		doc.GenManTree(root,
			&doc.GenManHeader{Section: "1", Source: "stride " + version.Release, Manual: "stride manual"}, dir),
	)
}

// asMarkdown rewrites plain help text, since cobra makes its man pages by way of Markdown.
func asMarkdown(cmd *cobra.Command) {
	var text strings.Builder
	for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short), "\n\n") {
		if laidOut.MatchString(paragraph) {
			fmt.Fprintf(&text, "```\n%s\n```\n\n", paragraph)
		} else {
			fmt.Fprintf(&text, "%s\n\n", escape(paragraph))
		}
	}
	if cmd.HasAvailableSubCommands() {
		text.WriteString("# COMMANDS\n")
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&text, "**%s**\n: %s\n\n", escape(sub.Name()), escape(sub.Short))
			asMarkdown(sub)
		}
	}
	text.WriteString(takeOptions(cmd))
	cmd.Long = text.String()
	cmd.Short = escape(cmd.Short)
}

// takeOptions lists the flags, and hides them from cobra, whose own list shows each default in
// place of the value's name: "--size=" for "--size SIZES".
func takeOptions(cmd *cobra.Command) string {
	cmd.InitDefaultHelpFlag()
	cmd.Use = strings.TrimPrefix(cmd.UseLine(), strings.TrimSuffix(cmd.CommandPath(), cmd.Name()))
	var text strings.Builder
	text.WriteString("# OPTIONS\n")
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		flag.Hidden = true
		if flag.Shorthand != "" {
			fmt.Fprintf(&text, "**-%s**, ", flag.Shorthand)
		}
		fmt.Fprintf(&text, "**--%s**", flag.Name)
		value, usage := pflag.UnquoteUsage(flag)
		if flag.NoOptDefVal == "" {
			fmt.Fprintf(&text, " *%s*", escape(value))
		}
		if !noDefault.MatchString(flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		fmt.Fprintf(&text, "\n: %s\n\n", escape(usage))
	})
	return text.String()
}

var (
	laidOut   = regexp.MustCompile(`(?m)^\s|\S  +\S`)
	noDefault = regexp.MustCompile(`^(|false|0|0s|\[\])$`)
	markup    = regexp.MustCompile("[\\\\`*_<>\\[\\]~]")
)

func escape(text string) string { return markup.ReplaceAllString(text, `\$0`) }
