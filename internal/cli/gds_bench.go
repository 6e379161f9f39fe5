package cli

import (
	"context"

	"github.com/spf13/cobra"

	"stride/internal/cluster"
	"stride/internal/gds"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/suite"
)

func gdsBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench DIR", Short: "Measure storage, to GPU or host memory", Args: takes(1, 1),
		Long: `Measure the bandwidth, IOPS and latency of the storage under DIR.

Each thread makes a file of its own there, fills it, and does one direct I/O at a time. The files
never outlast the run. No two blocks that it writes are alike, and a write test's time includes the
flush. The result names the path that the bytes really took.

With --hosts it measures DIR on each of those hosts in turn, and not on this one.`,
		Example: examples(
			"stride gds bench /mnt/data # O_DIRECT to host memory",
			"stride gds bench /mnt/data --gpu 0 -s 4K:1M --threads 8 # cuFile",
			"stride gds bench /mnt/data --gpu 0 --path bounce --write --random",
		),
	}
	options := addOptionFlags(cmd, gds.Options...)
	reword(cmd, map[*spec.Option]string{
		spec.GPU.Option:       "the GPU's number (default 0, on the paths that use one)",
		spec.Size.Option:      "I/O size: 1M, a list, or a doubling range such as 4K:16M (default 1M)",
		spec.Threads.Option:   "threads, each with its own file (default 1)",
		spec.Count.Option:     "I/Os per thread at each size",
		spec.WarmUp.Option:    "uncounted I/O before each point (default 100ms)",
		spec.HugePages.Option: "put the host buffers on huge pages, so that an I/O has fewer segments",
	})
	allowSweeps(cmd)
	cmd.Flag("all").Hidden = true // its smallest sizes are no direct I/O
	l := addLaunchFlags(cmd)
	putFirst(cmd, "gpu size threads huge-pages hosts")
	recording := addRecordingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		asked := spec.Dir.Set(*options, args[0])
		tests, measure, err := storageTests(asked)
		if err != nil {
			return err
		}
		if l.isAsked() {
			if err := l.resolve(nil); err != nil {
				return err
			}
		}
		if l.leavesThisHost() {
			measure = func(ctx context.Context, rec *result.Recorder) error {
				return l.runStorage(ctx, rec, tests)
			}
		}
		return recording.run(cmd, measure)
	}
	return cmd
}

// storageTests gives the command's tests, and the work of running them on this host.
func storageTests(asked spec.Spec) (suite.Plan, measurement, error) {
	if len(asked.Sweeps()) == 0 {
		job := gds.NewJob("", asked)
		alone := func(ctx context.Context, rec *result.Recorder) error { return job.Run(ctx, rec, host.System{}) }
		return suite.Plan{{Spec: asked}}, alone, job.Validate()
	}
	set, err := suite.Sweep(asked)
	if err != nil {
		return nil, nil, err
	}
	inTurn := func(ctx context.Context, rec *result.Recorder) error {
		return set.Storage.RunStorage(ctx, host.System{}, rec)
	}
	return set.Storage, inTurn, nil
}

// storageOn runs storage tests on this host.
func storageOn(system host.System) func(context.Context, *result.Recorder, suite.Plan) error {
	return func(ctx context.Context, rec *result.Recorder, tests suite.Plan) error {
		return tests.RunStorage(ctx, system, rec)
	}
}

// runStorage runs storage tests on the resolved hosts.
func (l *launcher) runStorage(ctx context.Context, rec *result.Recorder, tests suite.Plan) error {
	return l.withAgents(ctx, spec.Spec{}, func(hosts *cluster.Cluster) error {
		return tests.RunStorageOn(ctx, hosts, rec)
	})
}
