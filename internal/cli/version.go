package cli

import (
	"github.com/spf13/cobra"

	"stride/internal/report/view"
	"stride/internal/version"
)

// addVersion gives root the command version and the flag --version.
func addVersion(root *cobra.Command) {
	build := version.Current()
	cmd := &cobra.Command{
		Use: "version", Short: "Show the release, the commit and what was built in", Args: takes(0, 0),
		Example: "  stride version\n  stride version --template '{{.commit}}'",
	}
	out := addFormatFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return out.emit(cmd, view.Version(build))
	}
	root.AddCommand(cmd)
	root.Version = build.String()
	// Declared here, since cobra would also take -v.
	root.Flags().Bool("version", false, "show the release and the commit")
}
