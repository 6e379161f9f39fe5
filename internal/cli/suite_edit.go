package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"

	"github.com/spf13/cobra"

	"stride/internal/suite"
	"stride/internal/textfile"
)

func suiteEditCommand() *cobra.Command {
	cmd := suiteSubcommand(
		"edit NAME",
		"Change a suite in $VISUAL or $EDITOR; a built-in one becomes your own copy",
		"stride suite edit acceptance",
	)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		file, err := suite.DefaultLibrary().Named(args[0])
		if err != nil {
			return badInput(err)
		}
		folder, err := os.MkdirTemp("", "stride-")
		if err != nil {
			return err
		}
		draft := filepath.Join(folder, file.Name+cmp.Or(filepath.Ext(file.Path), ".yaml"))
		text, err := edited(draft, file.Text)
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
			return fmt.Errorf("%w\nNothing was saved. Mend your draft, then run: stride suite import --force %s %s",
				err, draft, file.Name)
		}
		return os.RemoveAll(folder)
	}
	return cmd
}

// edited lets the user change text in a file at path.
func edited(path string, text []byte) ([]byte, error) {
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	// As in git, the variable is a shell command, and may hold arguments.
	command := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	editor := exec.Command("sh", "-c", command+` "$1"`, "sh", path)
	editor.Stdin = os.Stdin
	editor.Stdout = os.Stdout
	editor.Stderr = os.Stderr // it needs the terminal itself
	err := editor.Start()
	if err == nil {
		signal.Ignore(os.Interrupt) // Ctrl-C is the editor's
		err = editor.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("the editor %q failed (%w), so nothing was saved; $VISUAL or $EDITOR names another",
			command, err)
	}
	return textfile.Read(path, textfile.Suite)
}
