package cli

import (
	"os"
	"slices"
	"strings"

	"stride/internal/control"
)

// withheld stands in a recorded command line for what must not travel with a result.
const withheld = "(withheld)"

// secretFlags have values that may hold a credential: a launcher's words can pass any, and a
// token may be typed where its file's name belongs.
var secretFlags = []string{"--launch-arg", "--token-file"}

// recordedCommand is the command line as a result keeps it. Results are sent to others, so it has
// no secret, and the user's home folder is written as ~.
func recordedCommand(args []string) []string {
	token := strings.TrimSpace(os.Getenv(control.TokenVariable))
	home := strings.TrimSuffix(os.Getenv("HOME"), "/")
	words := []string{"stride"}
	for i, arg := range args {
		flag := ""
		value := arg
		if name, rest, joined := strings.Cut(arg, "="); joined && strings.HasPrefix(arg, "--") {
			flag = name + "="
			value = rest
		}
		isSecret := slices.Contains(secretFlags, strings.TrimSuffix(flag, "="))
		switch {
		case i > 0 && slices.Contains(secretFlags, args[i-1]):
			flag = ""
			value = withheld
		case isSecret || token != "" && strings.Contains(value, token):
			value = withheld
		case home != "" && strings.HasPrefix(value+"/", home+"/"):
			value = "~" + value[len(home):]
		}
		words = append(words, flag+value)
	}
	return words
}
