package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/textfile"
)

// output is where and how a command reports: the flags, and once checked, what they mean.
type output struct {
	formats []report.Format

	formatName, template string
	paths, unitNames     []string

	// cmd is set once the flags are checked.
	cmd    *cobra.Command
	format report.Format
	style  report.Style
	files  []outputFile
}

type outputFile struct {
	path   string
	format report.Format
}

// addFormatFlags gives cmd --format, --out, --columns and --template. extra names the formats
// that it has beyond the common ones.
func addFormatFlags(cmd *cobra.Command, extra ...report.Format) *output {
	o := &output{formats: append(report.CommonFormats(), extra...)}
	names := report.Names(o.formats)
	flags := cmd.Flags()
	flags.StringVar(&o.formatName, "format", "", "`FORMAT` of the output: "+strings.Join(names, ", "))
	flags.Var(outFlag{o}, "out", "also write `FILE`, in the format of its extension; may be repeated")
	flags.StringSliceVar(&o.style.Columns, "columns", nil, "`NAMES` of the columns to show in a table, CSV or Markdown")
	flags.StringVar(&o.template, "template", "", "print through a Go `TEMPLATE`, or @FILE; fields are named as in JSON")
	completeWith(cmd, "format", names)
	return o
}

// outFlag is --out. Through it, a command that failed can still be asked for its formats.
type outFlag struct{ *output }

func (outFlag) String() string { return "" }
func (outFlag) Type() string   { return "stringArray" }

func (f outFlag) Set(path string) error {
	f.paths = append(f.paths, path)
	return nil
}

// outputOf is nil for a command without addFormatFlags.
func outputOf(cmd *cobra.Command) *output {
	if flag := cmd.Flag("out"); flag != nil {
		out, _ := flag.Value.(outFlag)
		return out.output
	}
	return nil
}

// addResultFlags is addFormatFlags for a command that shows a report.Result.
func addResultFlags(cmd *cobra.Command) *output {
	o := addFormatFlags(cmd, report.Prometheus, report.JUnit, report.HTML, report.SVG)
	o.addUnitsFlag(cmd)
	cmd.Flags().BoolVar(&o.style.Explain, "explain", false, "show each setting with its source and reason")
	completeWith(cmd, "columns", report.ColumnNames())
	return o
}

// addUnitsFlag gives cmd --units, which check leaves in o.style.Units.
func (o *output) addUnitsFlag(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&o.unitNames, "units", nil,
		"`UNITS` of bandwidth and latency: Gb/s, GB/s or MiB/s; ns, us or ms")
}

// check reads the flags and tries the files. Call it before any work that a mistake would waste.
func (o *output) check(cmd *cobra.Command) (err error) {
	if o.cmd != nil {
		return nil
	}
	o.style.Units, err = report.ParseUnits(o.unitNames)
	if err != nil {
		return err
	}
	if err := o.chooseFormat(); err != nil {
		return err
	}
	for _, path := range o.paths {
		if err := o.addFile(path); err != nil {
			return err
		}
	}
	shaped := len(o.style.Columns) > 0 || len(o.unitNames) > 0
	if shaped && !o.writes(report.Text, report.CSV, report.Markdown, report.HTML, report.SVG) {
		warn(cmd, fmt.Sprintf("--columns and --units shape tables, CSV and Markdown, not %s output", o.format))
	}
	o.cmd = cmd
	return nil
}

func (o *output) chooseFormat() (err error) {
	switch {
	case o.template != "" && o.formatName != "" && o.formatName != string(report.Templated):
		return badInput(errors.New("--template takes the place of --format; give one of them"))
	case o.template != "":
		o.format = report.Templated
		return o.readTemplate()
	case o.formatName != "":
		o.format, err = report.ParseFormat(o.formatName, o.formats)
	default:
		o.format = report.Text
	}
	return err
}

func (o *output) readTemplate() (err error) {
	text := o.template
	if path, isFile := strings.CutPrefix(text, "@"); isFile || !strings.Contains(text, "{{") {
		content, err := textfile.Read(path, textfile.Template)
		if errors.Is(err, os.ErrNotExist) && !isFile {
			err = fmt.Errorf("%q is neither a file nor a template such as '{{.id}}'", text)
		}
		if err != nil {
			return badInput(fmt.Errorf("--template: %w", err))
		}
		text = string(content)
	}
	o.style.Template, err = report.ParseTemplate(text)
	return err
}

// addFile takes a file's format from its extension, and failing that from --format or --template.
func (o *output) addFile(path string) error {
	if path == "-" {
		return badInput(errors.New("--out takes a file; --format chooses what goes to standard output"))
	}
	format, err := report.FormatOfFile(path, o.formats)
	takesFormatFlag := err != nil && o.formatName != ""
	takesTemplate := o.format == report.Templated && (err != nil || format == report.Text)
	if takesFormatFlag || takesTemplate {
		format = o.format
		err = nil
	}
	if err != nil {
		return err
	}
	if err := textfile.CheckWritable(path); err != nil {
		return badInput(fmt.Errorf("--out: %w", err))
	}
	o.files = append(o.files, outputFile{path, format})
	return nil
}

// writes reports whether any output is in one of the formats.
func (o *output) writes(formats ...report.Format) bool {
	return slices.Contains(formats, o.format) ||
		slices.ContainsFunc(o.files, func(f outputFile) bool { return slices.Contains(formats, f.format) })
}

// emit writes a document to standard output and to every --out file.
func (o *output) emit(cmd *cobra.Command, document report.Renderer) error {
	if err := o.check(cmd); err != nil {
		return err
	}
	// Files go first: the reader of standard output may have left.
	saveErr := o.save(document, o.files)
	return cmp.Or(o.show(document), saveErr)
}

// show writes a document to standard output.
func (o *output) show(document report.Renderer) error {
	render := func() error { return document.Render(o.cmd.OutOrStdout(), o.format, o.style) }
	if o.format == report.Templated {
		return unlessStuck(o.cmd.Context(), fixedGrace, render)
	}
	return render()
}

// save replaces the files with the command's result.
func (o *output) save(document report.Renderer, files []outputFile) error {
	err := o.replace(document, files)
	invocationOf(o.cmd).reported.Store(true)
	if err != nil {
		return besideResult{err}
	}
	return nil
}

// replace goes on past a file that fails. Those that may wait for ever come last.
func (o *output) replace(document report.Renderer, files []outputFile) error {
	var failures []error
	for _, mayWait := range []bool{false, true} {
		for _, file := range files {
			if file.mayWait() == mayWait {
				failures = append(failures, file.write(o.cmd.Context(), document, o.style))
			}
		}
	}
	return errors.Join(failures...)
}

// mayWait is true of a pipe, which needs a reader, and of a template, which need not end.
func (f outputFile) mayWait() bool { return f.format == report.Templated || textfile.IsStream(f.path) }

func (f outputFile) write(ctx context.Context, document report.Renderer, style report.Style) (err error) {
	replace := func() error {
		return textfile.ReplaceWith(f.path, func(w io.Writer) error {
			// The wrapper hides the file, which might be a terminal, from the console.
			return document.Render(struct{ io.Writer }{w}, f.format, style)
		})
	}
	if f.mayWait() {
		err = unlessStuck(ctx, fixedGrace, replace)
	} else {
		err = replace()
	}
	if err == nil {
		return nil
	}
	diskFull := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if diskFull && slices.Contains(statusFormats, f.format) && !f.mayWait() {
		_ = os.Remove(f.path) // no status is better than an older run's
	}
	return fmt.Errorf("--out: %w", err)
}
