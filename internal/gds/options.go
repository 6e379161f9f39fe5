package gds

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// Options lists every option of a benchmark.
var Options = append(spec.StorageOptions(), spec.GPU.Option, spec.Size.Option, spec.Threads.Option, spec.Count.Option,
	spec.WarmUp.Option, spec.HugePages.Option, spec.Duration.Option, spec.Repeat.Option)

// defaultIOBytes is large enough for most storage to reach its bandwidth.
const defaultIOBytes = 1 << 20

// NewJob is the benchmark that the options ask for, with its defaults filled in. name may be empty.
func NewJob(name string, asked spec.Spec) Job {
	job := Job{
		Name:      name,
		Dir:       spec.Dir.Of(asked),
		Path:      spec.StoragePath.Of(asked),
		FileBytes: spec.FileSize.Of(asked),
		Write:     spec.StorageWrite.Of(asked),
		Random:    spec.Random.Of(asked),
		Spec:      asked.Without(spec.StorageOptions()...),
	}
	if !spec.Size.In(job.Spec) {
		job.Spec = spec.Size.Set(job.Spec, []uint64{defaultIOBytes})
	}
	if gpu.Wanted(job.Spec) {
		job.Path = cmp.Or(job.Path, PathCuFile)
	}
	job.Path = cmp.Or(job.Path, PathHost)
	if job.Path != PathHost && !spec.GPU.In(job.Spec) {
		job.Spec = spec.GPU.Set(job.Spec, "0")
	}
	return job
}

// Title says what a job does, such as "gds random read". The name of each of its tests holds it.
func (j Job) Title() string {
	order := "sequential"
	operation := spec.Read
	if j.Random {
		order = "random"
	}
	if j.Write {
		operation = spec.Write
	}
	return fmt.Sprintf("gds %s %s", order, operation)
}

var titlePattern = regexp.MustCompile(`^.*gds (sequential|random) (read|write)`)

// testName ends with the path, since cuFile may take several in one job.
func (j Job) testName(path takenPath) string {
	name := cmp.Or(j.Name, j.Title())
	if !strings.HasSuffix(titlePattern.FindString(name), j.Title()) {
		name += ": " + j.Title()
	}
	return name + ", " + path.name
}

// Record is Run that keeps a failure as the test's own, also where it came before the test could start.
func (j Job) Record(ctx context.Context, rec *result.Recorder, system host.System) {
	before := len(rec.Run.Tests)
	err := j.Run(ctx, rec, system)
	told := slices.ContainsFunc(rec.Run.Tests[before:], func(t result.Test) bool { return t.Status != result.OK })
	if err != nil && ctx.Err() == nil && !told {
		rec.EndTest(j.Unstarted(), result.Failed, err)
	}
}

// Unstarted is the record of a job that failed before it knew its path. Asked can read it.
func (j Job) Unstarted() result.Test {
	test := result.Test{Name: j.testName(takenPath{name: j.Path}), Spec: j.Spec, Swept: j.Swept}
	test.Settings = []result.Setting{
		{Name: "path", Value: j.Path, Source: result.FromFlag},
		{Name: "dir", Value: j.Dir, Source: result.FromFlag},
		{Name: "file_size", Value: spec.FormatBytes(j.FileBytes), Source: result.FromFlag},
	}
	return test
}

// Asked gives the name and the options of the job that recorded a test. ok is false for a test of another kind.
func Asked(test result.Test) (name string, asked spec.Spec, ok bool) {
	settings := map[string]string{}
	for _, setting := range test.Settings {
		settings[setting.Name] = setting.Value
	}
	title := titlePattern.FindStringSubmatch(test.Name)
	fileBytes, err := spec.ParseBytes(settings["file_size"])
	if title == nil || err != nil || settings["dir"] == "" {
		return "", asked, false
	}
	asked = spec.FileSize.Set(spec.Dir.Set(test.Spec, settings["dir"]), fileBytes)
	if title[1] == "random" {
		asked = spec.Random.Set(asked, true)
	}
	if title[2] == spec.Write {
		asked = spec.StorageWrite.Set(asked, true)
	}
	if settings["path"] == bounced.name {
		asked = spec.StoragePath.Set(asked, PathBounce)
	}
	return strings.TrimSuffix(test.Name, ", "+settings["path"]), asked, true
}
