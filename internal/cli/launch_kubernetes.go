package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"stride/internal/launch"
)

// podFlags say what the pods are like.
var podFlags = []string{"image", "pod-resource", "pod-network", "pod-template"}

// errOnlyShown ends a dry run that went well.
var errOnlyShown = errors.New("the manifests were shown, and nothing was run")

func addKubernetesFlags(cmd *cobra.Command, options *launch.KubernetesOptions) {
	flags := cmd.Flags()
	flags.StringVar(&options.Selector, "selector", "", "choose the nodes by their `LABELS`, such as pool=gpu")
	flags.StringVar(&options.Image, "image", "", "the pods' `IMAGE`, which holds this release of stride")
	flags.StringSliceVar(&options.Resources, "pod-resource", nil,
		"give each pod this `NAME[=AMOUNT]`, such as rdma/hca_shared; may be repeated")
	flags.StringVar(&options.Network, "pod-network", "", "attach each pod to these Multus `NETWORKS`")
	flags.StringVar(&options.TemplateFile, "pod-template", "", "make the pods from the Pod in `FILE`")
	flags.StringVar(&options.DaemonSet, "daemonset", "",
		"with --launch serve, the servers are the pods of the DaemonSet `NAME`")
}

// offerManifests gives --dry-run to a command that launches, and has no plan of its own to show.
func offerManifests(cmd *cobra.Command) {
	if cmd.Flags().Lookup("launch") == nil || cmd.Flags().Lookup("dry-run") != nil {
		return
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "with --launch kubernetes, print the manifests, and run nothing")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *dryRun && !strings.EqualFold(cmd.Flag("launch").Value.String(), launch.Kubernetes) {
			return badInput(
				errors.New("--dry-run prints Kubernetes manifests, so here it goes with --launch kubernetes"),
			)
		}
		return nil
	}
}

func (l *launcher) startsPods() bool { return strings.EqualFold(l.method, launch.Kubernetes) }

// showManifests returns errOnlyShown after a dry run on Kubernetes, and otherwise does nothing.
func (l *launcher) showManifests() error {
	previewer, hasManifests := l.chosen.(launch.Previewer)
	dryRun, _ := l.cmd.Flags().GetBool("dry-run") // false where there is no such flag
	if !hasManifests || !dryRun {
		return nil
	}
	return cmp.Or(previewer.Preview(l.cmd.OutOrStdout(), l.hosts), errOnlyShown)
}

// inheritKubernetes gives cmd the old run's choices for Kubernetes, where its own flags make none.
func inheritKubernetes(cmd *cobra.Command, typed *invocation) error {
	flags := cmd.Flags()
	if !strings.EqualFold(cmd.Flag("launch").Value.String(), typed.flag("launch")) {
		return nil
	}
	names := []string{"daemonset", "pod-resource", "pod-network"}
	if !flags.Changed("hosts") && !flags.Changed("hostfile") {
		names = append(names, "selector")
	}
	for _, name := range names {
		if flags.Changed(name) {
			continue
		}
		for _, value := range typed.flags[name] {
			if err := inherit(cmd, name, value); err != nil {
				return badInput(err)
			}
		}
	}
	var lacking []string
	for _, name := range []string{"image", "pod-template"} {
		if value := typed.flag(name); value != "" {
			lacking = append(lacking, "--"+name, withHome(value))
		}
	}
	if lacking != nil && !flags.Changed("image") && !flags.Changed("pod-template") {
		return badInput(fmt.Errorf("a result may come from anyone, so it does not choose what runs in your cluster; "+
			"if you trust this one, add %.300s, and any --launch-arg that it had", shellescape.QuoteCommand(lacking)))
	}
	return nil
}
