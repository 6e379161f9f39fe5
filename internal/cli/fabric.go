package cli

import (
	"github.com/spf13/cobra"

	"stride/internal/fabric/plan"
)

func fabricCommand() *cobra.Command {
	return groupCommand("fabric", "Measure, check, scan or watch many hosts at once", examples(
		"stride fabric scan --hosts 'node[1-8]' # find a slow link",
		"stride fabric run --hosts 'node[1-8]' --pattern all-to-all # measure them together",
	),
		fabricScanCommand(), fabricMonitorCommand(), fabricRunCommand(), fabricCheckCommand(), fabricAgentCommand())
}

// portOptions are those by which the coordinator picks every host's ports.
var portOptions = plan.Ports

// portsHelp is what --device means to a coordinator.
const portsHelp = "the ports of each host that take part: mlx5_0,mlx5_1:2 (default: all, the fabric ports)"
