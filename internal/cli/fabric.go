package cli

import "github.com/spf13/cobra"

func fabricCommand() *cobra.Command {
	return groupCommand("fabric", "Measure, check, scan or watch many hosts at once", examples(
		"stride fabric scan --hosts 'node[1-8]' # find a slow link",
		"stride fabric run --hosts 'node[1-8]' --pattern all-to-all # measure them together",
	),
		fabricScanCommand(), fabricMonitorCommand(), fabricRunCommand(), fabricCheckCommand(), fabricAgentCommand())
}

// portsHelp is what --device means to a coordinator.
const portsHelp = "the ports to use on each host, such as mlx5_0,mlx5_1:2 (default: all its fabric ports)"
