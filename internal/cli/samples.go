package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/textfile"
)

// addSamplesFlag gives a command that can measure latency --samples.
func (r *recording) addSamplesFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&r.samplesPath, "samples", "", "write every latency sample to `FILE`, as CSV")
}

func (r *recording) checkSamples() error {
	if r.samplesPath == "" {
		return nil
	}
	if err := textfile.CheckWritable(r.samplesPath); err != nil {
		return badInput(fmt.Errorf("--samples: %w", err))
	}
	return nil
}

// withSamples is the work with its samples written, if that was asked for. The file grows as points end,
// since they are too many to keep until the run does.
func (r *recording) withSamples(work measurement) measurement {
	if r.samplesPath == "" {
		return work
	}
	return func(ctx context.Context, rec *result.Recorder) error {
		file, err := os.Create(r.samplesPath)
		if err != nil {
			return fmt.Errorf("--samples: %w", err)
		}
		samples := report.NewSampleWriter(file, r.planned)
		rec.WantsSamples = true
		rec.Watchers = append(rec.Watchers, samples)
		workErr := work(ctx, rec)
		if err := errors.Join(samples.Err(), file.Close()); err != nil {
			return errors.Join(workErr, fmt.Errorf("--samples: %w", err))
		}
		return workErr
	}
}
