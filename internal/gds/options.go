package gds

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"stride/internal/gpu"
	"stride/internal/result"
	"stride/internal/spec"
)

// Options lists every option of a benchmark.
var Options = append(spec.StorageOptions(), spec.GPU.Option, spec.Size.Option, spec.Threads.Option, spec.Count.Option,
	spec.WarmUp.Option, spec.HugePages.Option, spec.Duration.Option, spec.Repeat.Option, spec.Verify.Option,
	spec.Interval.Option, spec.Percentiles.Option, spec.Timeout.Option,
	spec.MinBandwidth.Option, spec.MinRate.Option, spec.MaxP99.Option)

const (
	// blockBytes aligns sizes and offsets, as O_DIRECT and cuFile need.
	blockBytes = 4096
	// defaultIOBytes is large enough for most storage to reach its bandwidth.
	defaultIOBytes = 1 << 20
	// defaultTimeout outlasts the failover of a storage server.
	defaultTimeout = 2 * time.Minute
)

// Job is a storage benchmark.
type Job struct {
	// Name, if given, starts the names of its tests.
	Name string
	// Asked holds every option as it was given.
	Asked spec.Spec
	// Targets lists the folders or files as they were named.
	Targets                 []string
	Path                    string
	Write, Random, Existing bool
	// FileBytes is the size of each thread's scratch file.
	FileBytes uint64
	// Spec holds the options that other kinds of test have too.
	Spec spec.Spec
	// Swept holds the job's values, where it is one of a sweep.
	Swept spec.Swept
}

// NewJob is the benchmark that the options ask for, with its defaults filled in. name may be empty.
func NewJob(name string, asked spec.Spec) Job {
	job := Job{
		Name:      name,
		Asked:     asked,
		Targets:   spec.Dir.Of(asked),
		Path:      spec.StoragePath.Of(asked),
		FileBytes: spec.FileSize.Of(asked),
		Write:     spec.StorageWrite.Of(asked),
		Random:    spec.Random.Of(asked),
		Existing:  spec.Existing.Of(asked),
		Spec:      asked.Without(spec.StorageOptions()...),
	}
	if !spec.Size.In(job.Spec) {
		job.Spec = spec.Size.Set(job.Spec, []uint64{defaultIOBytes})
	}
	if gpu.Wanted(job.Spec) {
		job.Path = cmp.Or(job.Path, spec.PathCuFile)
	}
	job.Path = cmp.Or(job.Path, spec.PathHost)
	if job.Path != spec.PathHost && !spec.GPU.In(job.Spec) {
		job.Spec = spec.GPU.Set(job.Spec, "0")
	}
	return job
}

// Threads is how many each part has.
func (j Job) Threads() int { return spec.Threads.Of(j.Spec) }

func (j Job) largest() uint64 { return slices.Max(j.Spec.Sizes()) }

func (j Job) verifies() bool { return spec.Verify.Of(j.Spec) }

func (j Job) timeout() time.Duration { return cmp.Or(spec.Timeout.Of(j.Spec), defaultTimeout) }

// Validate finds what is wrong with a job, whatever it runs on.
func (j Job) Validate() error {
	const longestIO = 1 << 30 // Linux moves less than 2 GiB a call
	for _, size := range j.Spec.Sizes() {
		if size == 0 || size%blockBytes != 0 || size > longestIO {
			return spec.Size.Errorf("%d is not a multiple of 4K up to 1G, which direct I/O needs", size)
		}
	}
	gpus := spec.GPUList(j.Spec)
	switch {
	case len(j.Targets) == 0 || slices.Contains(j.Targets, ""):
		return spec.Dir.Errorf(`a storage test needs a folder, such as "dir: /mnt/data"`)
	case spec.Count.In(j.Spec) && spec.Duration.In(j.Spec):
		return spec.Count.Errorf("give a count or --duration, not both")
	case j.Existing && j.Write:
		return spec.StorageWrite.Errorf("stride never writes to existing files; leave out --existing, " +
			"and it writes scratch files of its own")
	case j.FileBytes < j.largest() || j.FileBytes%blockBytes != 0:
		return spec.FileSize.Errorf("use a multiple of 4K that holds the largest I/O, %s",
			spec.FormatBytes(j.largest()))
	case (j.Path == spec.PathHost) == gpu.Wanted(j.Spec):
		return spec.StoragePath.Errorf("host uses no GPU, and the other paths need one")
	case strings.Contains(spec.GPU.Of(j.Spec), spec.NearestGPU):
		return spec.GPU.Errorf("give a GPU's number; stride cannot tell which NIC or disk a folder is behind")
	case len(gpus) > 1 && slices.Contains(gpus, spec.NoGPU):
		return spec.GPU.Errorf("a list holds only GPUs; measure host memory in a test of its own")
	case spec.MinBandwidth.Of(j.Spec).Unit == spec.PercentOfCeiling:
		return spec.MinBandwidth.Errorf("storage has no known ceiling to take a share of; give a rate such as 5GB/s")
	}
	return nil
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

// Test is the record of the job on one path, with the settings that Asked reads. The path and the traits
// end its name, by which runs line up.
func (j Job) Test(path, why string, traits ...string) result.Test {
	name := cmp.Or(j.Name, j.Title())
	if !strings.HasSuffix(titlePattern.FindString(name), j.Title()) {
		name += ": " + j.Title()
	}
	name = strings.Join(append([]string{name, path}, traits...), ", ")
	test := result.Test{Name: name, Spec: j.Spec, Swept: j.Swept}
	add := func(name, value, why string) {
		setting := result.Setting{Name: name, Value: value, Source: result.FromFlag, Why: why}
		test.Settings = append(test.Settings, setting)
	}
	add("path", path, why)
	if len(j.Targets) == 1 {
		add("dir", j.Targets[0], "")
	} else {
		add("dirs", spec.Dir.Format(j.Targets), "")
	}
	if j.Existing {
		add(spec.Existing.Key(), "true", "")
	}
	if !slices.Contains(traits, ExistingTrait) {
		add(spec.FileSize.Key(), spec.FormatBytes(j.FileBytes), "of each thread's file")
	}
	return test
}

// ExistingTrait is in the name of a test that read existing files.
const ExistingTrait = "existing files"

// Asked gives the name and the options of the job that recorded a test. ok is false for a test of another kind.
func Asked(test result.Test) (name string, asked spec.Spec, ok bool) {
	settings := map[string]string{}
	for _, setting := range test.Settings {
		settings[setting.Name] = setting.Value
	}
	title := titlePattern.FindStringSubmatch(test.Name)
	nameEnd := strings.LastIndex(test.Name, ", "+settings["path"])
	if title == nil || nameEnd < 0 || settings["dir"]+settings["dirs"] == "" {
		return "", asked, false
	}
	asked = spec.Dir.Set(test.Spec, []string{settings["dir"]})
	for setting, option := range map[string]*spec.Option{
		"dirs": spec.Dir.Option, spec.FileSize.Key(): spec.FileSize.Option, spec.Existing.Key(): spec.Existing.Option,
	} {
		if settings[setting] == "" {
			continue
		}
		var err error
		asked, err = asked.Parse(option.Name, settings[setting])
		if err != nil {
			return "", asked, false
		}
	}
	if title[1] == "random" {
		asked = spec.Random.Set(asked, true)
	}
	if title[2] == spec.Write {
		asked = spec.StorageWrite.Set(asked, true)
	}
	if settings["path"] == bounced.Name {
		asked = spec.StoragePath.Set(asked, spec.PathBounce)
	}
	return test.Name[:nameEnd], asked, true
}
