package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/plan"
	"stride/internal/gds"
	"stride/internal/report"
	"stride/internal/spec"
	"stride/internal/store"
	"stride/internal/textfile"
	"stride/internal/tuning"
)

// No command writes over a file that it reads.

var (
	writingFlags = []string{"out", "samples", "failed-hosts", "save-baseline"}
	readingFlags = []string{
		"hostfile",
		"token-file",
		"cufile",
		"baseline",
		"db",
		"agent-path",
		"template",
		"topology",
		"pod-template",
	}
	// readingArgs are the words of a usage line that may stand for a file or a folder of them.
	readingArgs = []string{"FILE", "PLAN", "RUN", "BASELINE"}
)

func (in *invocation) checkOverwrites() error {
	for i, flag := range writingFlags {
		for _, path := range in.flags[flag] {
			if input := in.inputAt(path); input != "" {
				return fmt.Errorf("--%s %s would overwrite %s, which this command reads; write to another file",
					flag, path, input)
			}
			for _, other := range writingFlags[:i] {
				for _, taken := range in.flags[other] {
					if textfile.SameFile(path, taken) {
						return fmt.Errorf("--%s and --%s both name %s; give each a file of its own", other, flag, path)
					}
				}
			}
		}
	}
	return nil
}

// checkListsKept is checkOverwrites for the flow lists that a suite or a result names.
func (in *invocation) checkListsKept(tests *plan.Plan) error {
	for _, test := range tests.Tests {
		for _, job := range test.Jobs {
			if job.List != nil && job.List.Path != "" && !slices.Contains(in.lists, job.List.Path) {
				in.lists = append(in.lists, job.List.Path)
			}
		}
	}
	return badInput(in.checkOverwrites())
}

// inputAt names the input that writing to path would replace, or is empty.
func (in *invocation) inputAt(path string) string {
	// stride reads none of these formats, so a report may be renewed beside the logs that it shows.
	neverRead := []report.Format{
		report.HTML, report.SVG, report.Markdown, report.CSV, report.JUnit, report.Prometheus,
	}
	_, err := report.FormatOfFile(path, neverRead)
	_, absent := os.Stat(path)
	// The exception is gds bench, which reads any file that is there.
	readable := err != nil || in.flags[spec.Existing.Name] != nil && absent == nil
	for _, input := range in.inputs() {
		if textfile.SameFile(path, input) {
			return input
		}
		if readable && textfile.IsInFolder(path, input) {
			return "a file in " + input
		}
	}
	return ""
}

func (in *invocation) inputs() []string {
	inputs := slices.Clone(in.lists)
	// In a folder, gds bench reads only its own scratch files, unless it is told otherwise.
	skipsFolders := in.cmd.Flag(spec.Existing.Name) != nil && in.flags[spec.Existing.Name] == nil
	for _, arg := range in.argsNamed(readingArgs...) {
		if info, err := os.Stat(arg); err == nil && (!info.IsDir() || !skipsFolders) {
			inputs = append(inputs, arg)
		}
	}
	for _, flag := range readingFlags {
		for _, value := range in.flags[flag] {
			inputs = append(inputs, strings.TrimPrefix(value, "@"))
		}
	}
	for _, job := range in.flags["beside"] {
		name, _ := splitJob(job)
		inputs = append(inputs, flowlist.PathOf(name))
	}
	// These are read without being named: the history, the token, saved tunings and suites, and cuFile's settings.
	if history, err := store.DefaultPath(); err == nil {
		inputs = append(inputs, history)
	}
	if tunings, err := tuning.SavedPath(); err == nil {
		inputs = append(inputs, tunings)
	}
	if config, err := textfile.ConfigDir(); err == nil {
		inputs = append(inputs, filepath.Join(config, "token"), filepath.Join(config, "suites"))
	}
	return append(inputs, gds.ConfigPath())
}
