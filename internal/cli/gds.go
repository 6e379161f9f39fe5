package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"stride/internal/gds"
	"stride/internal/report"
	"stride/internal/report/view"
	"stride/internal/textfile"
)

func gdsCommand() *cobra.Command {
	return groupCommand(
		"gds",
		"Check and write cufile.json, and measure GPUDirect Storage",
		examples(
			"stride gds check",
			"stride gds bench /mnt/data --gpu 0",
		),
		gdsCheckCommand(),
		gdsInitCommand(),
		gdsBenchCommand(),
	)
}

func gdsCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [FILE]", Short: "Check a cufile.json against this host", Args: takes(0, 1),
		Long: "Check a cufile.json line by line, against this host's NICs, GPUs and mounts.\n\n" +
			"FILE defaults to $CUFILE_ENV_PATH_JSON, then /etc/cufile.json. Errors exit 3; warnings do not.\n" +
			"A setting or a misspelling that turns the direct path off is an error.",
		Example: examples(
			"stride gds check",
			"stride gds check other.json --offline --format json",
		),
	}
	offline := cmd.Flags().Bool("offline", false, "judge the file alone, as for another host")
	system := addSysfsFlag(cmd)
	out := addFormatFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := out.check(cmd); err != nil {
			return err
		}
		config, err := gds.ReadConfig(append(args, gds.ConfigPath())[0])
		if err != nil && len(args) == 0 {
			err = fmt.Errorf("%w; name a file, or write one with stride gds init", err)
		}
		if err != nil {
			return badInput(err)
		}
		document := view.GDSCheck{File: config.Path}
		var here *gds.Host
		if !*offline {
			here, err = gds.ReadHost(*system)
			if err != nil {
				return err
			}
			document.Host = here.Name
		}
		document.Problems = config.Check(here)
		if err := out.emit(cmd, document.Document()); err != nil || document.Errors == 0 {
			return err
		}
		return notPassed("%s has %s", config.Path, report.Plural(document.Errors, "error"))
	}
	return cmd
}

func gdsInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init [FILE]", Short: "Write a cufile.json for this host", Args: takes(0, 1),
		Long: "Write a cufile.json with this host's RDMA addresses, and dynamic routing as its PCI tree suggests.\n\n" +
			"FILE defaults to cufile.json in this folder; - is standard output.",
		Example: examples(
			"stride gds init",
			"stride gds init - # only print it",
		),
	}
	force := addForceFlag(cmd)
	system := addSysfsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		here, err := gds.ReadHost(*system)
		if err != nil {
			return err
		}
		content, summary := gds.NewConfig(here)
		path := append(args, "cufile.json")[0]
		switch {
		case path == "-":
			_, err := cmd.OutOrStdout().Write(content)
			return err
		case *force:
			err = textfile.Replace(path, content)
		default:
			err = createFile(path, content)
		}
		if err == nil {
			tell(cmd, "Wrote %s. %s", path, summary)
			// A job seldom runs in this folder, and cuFile must find the file from there.
			if absolute, err := filepath.Abs(path); err == nil {
				path = absolute
			}
			tell(cmd, "To use it: export CUFILE_ENV_PATH_JSON=%s", shellescape.Quote(path))
		}
		return badInput(err)
	}
	return cmd
}

func createFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; name another file, or replace it with --force", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
