package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/spec"
	"stride/internal/suite"
)

func suiteSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "save NAME -- VERB bw|lat [flags]", Short: "Add a test to a suite, making the suite if need be",
		Example: examples("stride suite save nightly -- write bw -s 64K -q 4 --min-bw 90%"), ValidArgsFunction: completeSuite, Args: takes(2, anyNumber),
	}
	name := cmd.Flags().String("name", "", "`NAME` of the test (default: from its options)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		test, err := parseTest(args[1:])
		if err != nil {
			return badInput(err)
		}
		path, err := updateSuite(args[0], func(file suite.File) (text []byte, err error) {
			text, *name, err = file.Extended(*name, test)
			return text, err
		})
		if err == nil {
			tell(cmd, "Added %q to %s.", *name, path)
		}
		return err
	}
	return cmd
}

// parseTest reads the command line of a test, such as: write bw -s 64K.
func parseTest(args []string) (spec.Spec, error) {
	cmd := &cobra.Command{Use: "stride write bw"}
	test := addOptionFlags(cmd, spec.Options()...)
	if err := cmd.ParseFlags(args); err != nil {
		return *test, explainFlagError(cmd, err)
	}
	words := cmd.Flags().Args()
	if len(words) > 0 && words[0] == "stride" {
		words = words[1:]
	}
	if len(words) != 2 {
		return *test, fmt.Errorf(`%q is not a verb and a measure, such as "write bw"; the host is given later, to stride suite run`, strings.Join(words, " "))
	}
	parsed, err := test.Parse(spec.Verb.Name, words[0])
	if err != nil {
		return parsed, err
	}
	return parsed.Parse(spec.Measure.Name, words[1])
}
