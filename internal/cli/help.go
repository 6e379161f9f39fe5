package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stride/internal/report"
)

// Help lists commands in the order in which they are added, the most used first.
func init() { cobra.EnableCommandSorting = false }

// flagSections sort the flags of a command that has many. Its main ones come before, and any others after.
var flagSections = []struct{ title, names string }{
	{
		"Reaching other hosts",
		"address port loopback launch hosts hostfile ranks launch-arg agent-path listen " +
			"token-file wait",
	},
	{"As a server", "max-memory max-qps scratch"},
	{"Kubernetes", "selector image pod-resource pod-network pod-template daemonset dry-run"},
	{"Plans", "test map use-plan-addresses"},
	{"Checks", "full cross-rail tolerance topology baseline failed-hosts strict"},
	{"Patterns", "pattern message-size senders streams grid cells vars compute order block on-ranks beside delay"},
	{
		"What to measure",
		"size all iterations duration warm-up repeat interval bidirectional reverse rate burst window verify " +
			"immediate atomic-op lat-kind under-load load-tclass load-sl paths percentiles no-experiments timeout",
	},
	{"The shape of memory", "working-set random-offsets regions size-mix odp"},
	{"Limits", "min-bw min-rate max-p99"},
	{
		"Devices",
		"device remote-device ib-port gid-index cpus data-addr data-port gpu remote-gpu gpu-via path cufile sysfs",
	},
	{
		"Transport",
		"connection rdma-cm ipv6 multicast pkey mtu sl tclass dscp flow-label udp-port " +
			"qp-timeout retries rnr-retries crc",
	},
	{"Queues and threads", "qps threads events tx-depth rx-depth post-list cq-mod inline outstanding-reads " +
		"recv-post-list srq huge-pages relaxed-ordering post-api lock-free no-tune tuned"},
	{"Output and history", "format out columns units template explain samples label no-save db"},
}

const mainFlagsKey = "main flags"

// putFirst names the flags that matter most to cmd. Its --help shows only those, and stride help shows all.
func putFirst(cmd *cobra.Command, names string) {
	annotate(cmd, mainFlagsKey, names)
}

// addSection adds commands to parent, under a title in its help.
func addSection(parent *cobra.Command, title string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	parent.AddCommand(commands...)
}

// examples lays out command lines, with their comments in one column.
func examples(lines ...string) string {
	width := 0
	for _, line := range lines {
		if command, _, commented := strings.Cut(line, " # "); commented {
			width = max(width, len(command))
		}
	}
	for i, line := range lines {
		if command, comment, commented := strings.Cut(line, " # "); commented {
			line = fmt.Sprintf("%-*s  # %s", width, command, comment)
		}
		lines[i] = "  " + line
	}
	return strings.Join(lines, "\n")
}

// writeBriefHelp answers --help, on one screen.
func writeBriefHelp(cmd *cobra.Command, _ []string) {
	description := descriptionOf(cmd)
	flags := sectionsOf(cmd)
	footer := ""
	if len(flags) > 1 {
		description, _, _ = strings.Cut(description, "\n\n")
		flags = flags[:1]
		footer = fullHelpCommand(cmd) + " tells more, and lists every flag."
	}
	writeHelp(cmd, description, flags, footer)
}

func descriptionOf(cmd *cobra.Command) string { return cmp.Or(cmd.Long, cmd.Short) }

// fullHelpCommand is the command that lists every flag of cmd.
func fullHelpCommand(cmd *cobra.Command) string {
	if _, many := cmd.Annotations[mainFlagsKey]; !many {
		return cmd.CommandPath() + " --help"
	}
	return strings.Replace(cmd.CommandPath(), " ", " help ", 1)
}

func writeHelp(cmd *cobra.Command, description string, flags []flagSection, footer string) {
	sections := []string{strings.TrimRight(description, "\n") + "\n"}
	add := func(title, body string) {
		if body != "" {
			sections = append(sections, title+":\n"+strings.TrimRight(body, "\n")+"\n")
		}
	}
	if cmd.HasAvailableSubCommands() {
		add("Usage", "  "+cmd.CommandPath()+" COMMAND [flags]")
	} else {
		add("Usage", "  "+cmd.UseLine())
	}
	add("Examples", cmd.Example)
	rest := &cobra.Group{Title: "Commands"}
	if cmd.Groups() != nil {
		rest.Title = "Other commands"
	}
	for _, group := range append(slices.Clip(cmd.Groups()), rest) {
		var list strings.Builder
		for _, sub := range cmd.Commands() {
			if sub.GroupID == group.ID && sub.IsAvailableCommand() {
				fmt.Fprintf(&list, "  %-*s  %s\n", sub.NamePadding(), sub.Name(), sub.Short)
			}
		}
		add(group.Title, list.String())
	}
	for _, section := range flags {
		add(section.title, section.flags.FlagUsagesWrapped(report.Width))
	}
	if cmd.HasAvailableSubCommands() {
		footer = strings.TrimSpace(cmd.CommandPath() + " COMMAND --help tells more.\n" + footer)
	}
	if footer != "" {
		sections = append(sections, footer+"\n")
	}
	_, _ = fmt.Fprint(cmd.OutOrStdout(), strings.Join(sections, "\n")) // nobody is left to tell
}

type flagSection struct {
	title string
	flags *pflag.FlagSet
}

// sectionsOf puts each of cmd's flags in one section.
func sectionsOf(cmd *cobra.Command) []flagSection {
	cmd.Flags().SortFlags = false
	first, many := cmd.Annotations[mainFlagsKey]
	if !many {
		return []flagSection{{"Flags", cmd.Flags()}}
	}
	var sections []flagSection
	placed := map[string]bool{"help": true}
	add := func(title, names string) {
		flags := &pflag.FlagSet{}
		for name := range strings.FieldsSeq(names) {
			if flag := cmd.Flag(name); flag != nil && !placed[name] {
				flags.AddFlag(flag)
				placed[name] = true
			}
		}
		sections = append(sections, flagSection{title, flags})
	}
	add("Main flags", first)
	for _, section := range flagSections {
		add(section.title, section.names)
	}
	var others []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { others = append(others, flag.Name) })
	add("Other flags", strings.Join(others, " "))
	return sections
}

// dressLibraryCommands makes the commands that cobra supplies read like the others.
func dressLibraryCommands(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	completion, _, _ := root.Find([]string{"completion"}) // both were just added
	help, _, _ := root.Find([]string{"help"})

	completion.Short = "Print the script that completes commands and flags in a shell"
	completion.Long = ""
	completion.Example = examples("source <(stride completion bash)")
	completion.Args = takes(0, 0)
	completion.RunE = askForCommand
	for _, shell := range completion.Commands() {
		shell.Short = "Print the script for " + shell.Name()
		shell.Long = ""
		shell.Example = examples(fmt.Sprintf("stride completion %s > stride.%[1]s", shell.Name()))
	}
	help.Use = "help [COMMAND...]"
	help.Short = "Show a command's whole help, with every flag"
	help.Long = ""
	help.Example = examples("stride help fabric scan")
	help.Run = nil
	help.RunE = func(_ *cobra.Command, args []string) error {
		topic, rest, _ := root.Find(args) // it fails only on a root that does not check its own arguments
		if len(rest) > 0 && topic.HasSubCommands() {
			return notACommand(topic, rest[0])
		}
		topic.InitDefaultHelpFlag()
		writeHelp(topic, descriptionOf(topic), sectionsOf(topic), "")
		return nil
	}
}

func annotate(cmd *cobra.Command, key, value string) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[key] = value
}
