package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/libenv"
	"stride/internal/rdma"
	"stride/internal/report/view"
	"stride/internal/spec"
)

func probeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "probe", Short: "List this host's RDMA devices, ports, roles and links", Args: takes(0, 0),
		Example: examples(
			"stride probe",
			"stride probe -d mlx5_0 --detail",
			"eval \"$(stride probe --env)\" # set NCCL, UCX and MPI up for these ports",
		),
	}
	choices := addOptionFlags(cmd, spec.Device.Option, spec.Events.Option)
	reword(cmd, map[*spec.Option]string{
		spec.Device.Option: "show only these devices: mlx5_0,mlx5_1:2",
		spec.Events.Option: "with --env, settings that sleep or yield instead of polling",
	})
	detail := cmd.Flags().Bool("detail", false, "add capabilities, limits, GIDs, PFC, ETS, trust and DCQCN")
	env := cmd.Flags().Bool("env", false, "print the matching NCCL, UCX, Open MPI, Intel MPI and MVAPICH2 settings")
	system := addSysfsFlag(cmd)
	out := addFormatFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("detail", "env")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if spec.Events.In(*choices) && !*env {
			return spec.Events.Errorf("applies only to --env")
		}
		facts, err := describeDevices(*system, *choices, system.Census)
		if err != nil {
			return err
		}
		if !*env {
			facts.GPUs = system.GPUs()
			return out.emit(cmd, view.Probe(facts, *detail))
		}
		variables := libenv.Variables(&facts, spec.Events.Of(*choices))
		if len(variables) == 0 {
			return errors.New("no fabric port is active here, and only stride can use soft0, " +
				"so there is nothing to set; stride doctor says why")
		}
		return out.emit(cmd, view.Environment(variables))
	}
	return cmd
}

// describeDevices reads the devices and ports that --device names, or else all.
func describeDevices(system host.System, choices spec.Spec, read func(...rdma.Info) host.Facts) (host.Facts, error) {
	infos, err := devices.List(system)
	if err != nil {
		return host.Facts{}, err
	}
	return devices.Describe(infos, choices, read)
}
