package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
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
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Example:           examples(example...),
		ValidArgsFunction: completeSuite,
		Args:              takes(1, 1),
	}
}

func loadSuite(cmd *cobra.Command, nameOrPath string) (suite.File, *suite.Suite, error) {
	file, err := suite.DefaultLibrary().Find(nameOrPath)
	if err != nil {
		return file, nil, badInput(err)
	}
	parsed, err := file.Parse()
	if err != nil {
		return file, nil, badInput(err)
	}
	for _, warning := range parsed.Warnings {
		warn(cmd, warning)
	}
	return file, parsed, nil
}

// longestDescription is how many characters of a description the list shows.
const longestDescription = 4096

func suiteListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List your suites and the built-in ones", Args: takes(0, 0), Aliases: []string{"ls"},
		Example: examples("stride suite list"),
	}
	out := addFormatFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var entries []view.SuiteEntry
		for _, name := range suite.DefaultLibrary().Names() {
			file, parsed, err := loadSuite(cmd, name)
			entry := view.SuiteEntry{Name: name, Path: file.Path}
			if err != nil {
				entry.Error = err.Error()
			} else {
				set, _ := parsed.Expand(spec.Spec{}) // Parse has tried it
				entry.Description = fmt.Sprintf("%.*s", longestDescription, parsed.Description)
				entry.Tests = set.Len()
			}
			entries = append(entries, entry)
		}
		return out.emit(cmd, view.Suites(entries))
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

func suiteShowCommand() *cobra.Command {
	cmd := suiteSubcommand("show NAME|FILE", "Print a suite as it is written", "stride suite show acceptance")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, _, mistake := loadSuite(cmd, args[0])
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
	cmd := suiteSubcommand("export NAME|FILE", "Write a suite to standard output or a file",
		"stride suite export acceptance --out mine.yaml", "stride suite export quick --format json")
	out := cmd.Flags().String("out", "", "write this `FILE`")
	format := cmd.Flags().String("format", "",
		"`FORMAT`: yaml or json (default: by the extension of --out, or as it is written)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, parsed, err := loadSuite(cmd, args[0])
		if err != nil {
			return err
		}
		among := []report.Format{report.YAML, report.JSON}
		wanted, _ := report.FormatOfFile(*out, among)
		if *format != "" {
			wanted, err = report.ParseFormat(*format, among)
			if err != nil {
				return err
			}
		}
		if wanted != "" && (wanted == report.JSON) != json.Valid(file.Text) {
			file.Text, err = parsed.Rendered(wanted == report.JSON)
			if err != nil {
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
		Use:     "import FILE [NAME]",
		Short:   "Check a file and keep it as a suite, named after it by default",
		Args:    takes(1, 2),
		Example: examples("stride suite import firmware.yaml", "stride suite import firmware.yaml nightly --force"),
	}
	force := addForceFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, err := textfile.Read(args[0], textfile.Suite)
		if err != nil {
			return badInput(err)
		}
		parsed, err := suite.Parse(args[0], text)
		if err != nil {
			return badInput(err)
		}
		for _, warning := range parsed.Warnings {
			warn(cmd, warning)
		}
		name := append(args, cmp.Or(parsed.Name, suite.NameOf(args[0])))[1]
		path, err := updateSuite(name, func(present suite.File) ([]byte, error) {
			if present.Path != "" && !*force && !bytes.Equal(present.Text, text) {
				return nil, fmt.Errorf("you have another suite named %s; give a new NAME after the file, or --force",
					name)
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
