package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/spec"
	"stride/internal/suite"
	"stride/internal/textfile"
)

func suiteCommand() *cobra.Command {
	return groupCommand("suite", "Run a set of tests, such as acceptance, or save your own", examples(
		"stride suite list",
		"stride suite run acceptance node2 # node2 runs stride serve",
		"stride suite save nightly -- write bw -s 64K -q 4",
		"stride suite run nightly node2",
	),
		suiteRunCommand(), suiteListCommand(), suiteSaveCommand(), suiteShowCommand(), suiteEditCommand(),
		suiteRemoveCommand(), suiteExportCommand(), suiteImportCommand())
}

func completeSuite(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return suite.DefaultLibrary().Names(), cobra.ShellCompDirectiveDefault
}

// suiteSubcommand is a command whose one argument is a suite.
func suiteSubcommand(use, short string, example ...string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Example: examples(example...), ValidArgsFunction: completeSuite, Args: takes(1, 1)}
}

func loadSuite(nameOrPath string) (suite.File, *suite.Suite, error) {
	file, err := suite.DefaultLibrary().Find(nameOrPath)
	if err != nil {
		return file, nil, badInput(err)
	}
	parsed, err := file.Parse()
	return file, parsed, badInput(err)
}

func suiteListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List your suites and the built-in ones", Args: takes(0, 0), Aliases: []string{"ls"},
		Example: examples("stride suite list"),
	}
	out := addFormatFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var entries []view.SuiteEntry
		for _, name := range suite.DefaultLibrary().Names() {
			file, parsed, err := loadSuite(name)
			entry := view.SuiteEntry{Name: name, Path: file.Path}
			if err != nil {
				entry.Error = err.Error()
			} else {
				plan, _ := parsed.Plan(spec.Spec{}) // Parse has tried it
				entry.Description, entry.Tests = parsed.Description, len(plan)
			}
			entries = append(entries, entry)
		}
		return out.emit(cmd, view.Suites(entries))
	}
	return cmd
}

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

// updateSuite takes a bad name, and any error from change, for the user's mistake.
func updateSuite(name string, change func(suite.File) ([]byte, error)) (string, error) {
	if err := suite.CheckName(name); err != nil {
		return "", badInput(err)
	}
	return suite.DefaultLibrary().Update(name, func(file suite.File) ([]byte, error) {
		text, err := change(file)
		return text, badInput(err)
	})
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

func suiteShowCommand() *cobra.Command {
	cmd := suiteSubcommand("show NAME|FILE", "Print a suite as it is written", "stride suite show acceptance")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, _, mistake := loadSuite(args[0])
		_, err := fmt.Fprint(cmd.OutOrStdout(), report.CleanLines(strings.ReplaceAll(string(file.Text), "\t", "    ")))
		return cmp.Or(mistake, err)
	}
	return cmd
}

func suiteRemoveCommand() *cobra.Command {
	cmd := suiteSubcommand("rm NAME", "Delete one of your suites", "stride suite rm nightly")
	cmd.Aliases = []string{"remove"}
	cmd.RunE = func(_ *cobra.Command, args []string) error { return badInput(suite.DefaultLibrary().Remove(args[0])) }
	return cmd
}

func suiteExportCommand() *cobra.Command {
	cmd := suiteSubcommand("export NAME", "Write a suite to standard output or a file",
		"stride suite export acceptance --out mine.yaml", "stride suite export quick --format json")
	out := cmd.Flags().String("out", "", "write this `FILE`")
	format := cmd.Flags().String("format", "", "`FORMAT`: yaml or json (default: by the extension of --out, or as it is written)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, parsed, err := loadSuite(args[0])
		if err != nil {
			return err
		}
		among := []report.Format{report.YAML, report.JSON}
		wanted, _ := report.FormatOfFile(*out, among)
		if *format != "" {
			if wanted, err = report.ParseFormat(*format, among); err != nil {
				return err
			}
		}
		if wanted != "" && (wanted == report.JSON) != json.Valid(file.Text) {
			if file.Text, err = parsed.Rendered(wanted == report.JSON); err != nil {
				return err
			}
		}
		if *out != "" {
			return badInput(textfile.Replace(*out, file.Text))
		}
		_, err = cmd.OutOrStdout().Write(file.Text)
		return err
	}
	return cmd
}

func suiteImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE [NAME]", Short: "Check a file and keep it as a suite, named after it by default", Args: takes(1, 2),
		Example: examples("stride suite import firmware.yaml", "stride suite import firmware.yaml nightly --force"),
	}
	force := addForceFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, err := textfile.Read(args[0])
		if err != nil {
			return badInput(err)
		}
		parsed, err := suite.Parse(args[0], text)
		if err != nil {
			return badInput(err)
		}
		name := append(args, cmp.Or(parsed.Name, suite.NameOf(args[0])))[1]
		path, err := updateSuite(name, func(present suite.File) ([]byte, error) {
			if present.Path != "" && !*force && !bytes.Equal(present.Text, text) {
				return nil, fmt.Errorf("you have another suite named %s; give a new NAME after the file, or --force", name)
			}
			return text, nil
		})
		if err == nil {
			tell(cmd, "Saved %s as %s.", name, path)
		}
		return err
	}
	return cmd
}

func suiteEditCommand() *cobra.Command {
	cmd := suiteSubcommand("edit NAME", "Change a suite in $VISUAL or $EDITOR; a built-in one becomes your own copy", "stride suite edit acceptance")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := suite.DefaultLibrary().Named(args[0])
		if err != nil {
			return badInput(err)
		}
		folder, err := os.MkdirTemp("", "stride-")
		if err != nil {
			return err
		}
		draft := filepath.Join(folder, file.Name+cmp.Or(filepath.Ext(file.Path), ".yaml"))
		text, err := edited(cmd, draft, file.Text)
		if err != nil || bytes.Equal(text, file.Text) {
			return errors.Join(err, os.RemoveAll(folder))
		}
		_, err = updateSuite(file.Name, func(present suite.File) ([]byte, error) {
			if !bytes.Equal(present.Text, file.Text) {
				return nil, errors.New("the suite was changed while you edited it")
			}
			_, err := suite.Parse(draft, text)
			return text, err
		})
		if err != nil {
			return fmt.Errorf("%w\nNothing was saved. Mend your draft, then run: stride suite import --force %s %s", err, draft, file.Name)
		}
		return os.RemoveAll(folder)
	}
	return cmd
}

// edited lets the user change text in a file at path.
func edited(cmd *cobra.Command, path string, text []byte) ([]byte, error) {
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	// As in git, the variable is a shell command, and may hold arguments.
	command := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	editor := exec.Command("sh", "-c", command+` "$1"`, "sh", path)
	editor.Stdin, editor.Stdout, editor.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	if err := editor.Run(); err != nil {
		return nil, fmt.Errorf("the editor %q failed (%w), so nothing was saved; $VISUAL or $EDITOR names another", command, err)
	}
	return textfile.Read(path)
}
