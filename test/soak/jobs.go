package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// job is a command that a coordinator runs on several hosts.
type job struct {
	name, line string
	// judgesHosts is set where a lost host is a finding, and not a failure of the command.
	judgesHosts bool
	// took is its time in the warm-up.
	took time.Duration
}

// besideJob is the name of the latency probe beside a fabric job, and begins those of its tests.
const besideJob = "latency"

// flowList has a start time, waits, and two classes.
const flowList = `id,from,to,bytes,class,start,after
prompt,0,1,12K,46,,
cache,1,2,8M,26,,prompt
weights,2,0,4M,26,5ms,
token,0,2,64,46,,cache weights
`

// jobsOn lists everything that a server can be asked for.
func (s *soak) jobsOn(d *device, flowFile string) []job {
	const asRun = " --format json"
	// A busy machine makes any flow slow, so the limits pass any rate.
	const anyRate = " --min-bw 1Mb/s"
	return []job{
		{name: "pairs", line: "write bw -s 64,64K -D 200ms" + asRun},
		{name: "pairs", line: "send lat -D 200ms --under-load" + asRun},
		{name: "collective", line: "fabric run --pattern all-reduce -s 1M -D 200ms" + asRun},
		{name: "collective", line: "fabric run --pattern all-to-all -s 64K,1M -D 200ms" + asRun},
		{name: "pattern", line: "fabric run --pattern bisection -s 64K -D 200ms" + asRun},
		{
			name: "latency beside a job",
			line: "fabric run --pattern incast -s 64K -D 200ms --beside " + besideJob + asRun,
		},
		{name: "flow list", line: "fabric run " + flowFile + " --repeat 5" + asRun},
		{name: "fabric check", judgesHosts: true, line: "fabric check -D 200ms" + asRun},
		{name: "scan", judgesHosts: true, line: "fabric scan -D 50ms --tolerance 99%" + anyRate + asRun},
		{name: "storage", line: "gds bench " + d.scratch + " --file-size 4M -s 64K -D 200ms" + asRun},
		{name: "storage", line: "gds bench " + d.scratch + " --file-size 4M -s 64K -D 200ms --write --verify" + asRun},
		{name: "monitor", judgesHosts: true, line: "fabric monitor -D 3s"},
		{name: "selftest", line: "selftest --out " + filepath.Join(s.dir, "selftest.json")},
		{name: "doctor", line: "doctor"},
	}
}

// timedJobs runs each job once, undisturbed.
func (s *soak) timedJobs(d *device) ([]job, error) {
	flowFile := filepath.Join(s.dir, "flows.csv")
	if err := os.WriteFile(flowFile, []byte(flowList), 0o600); err != nil {
		return nil, err
	}
	jobs := s.jobsOn(d, flowFile)
	var failures []error
	for i := range jobs {
		began := time.Now()
		r := &round{soak: s, device: d}
		coordinator, err := r.start(token, r.lineOf(jobs[i], d.throughServers()))
		if err == nil {
			err = r.judge(coordinator, false)
		}
		failures = append(failures, err)
		jobs[i].took = time.Since(began)
	}
	return jobs, errors.Join(failures...)
}

// lineOf is a job's whole command line, given the flags that name its hosts.
func (r *round) lineOf(j job, hosts string) string {
	if strings.HasPrefix(j.line, "gds") {
		return j.line + hosts
	}
	return j.line + hosts + r.device.flag
}

// pauseIn ends during a job's set-up, or else at any time in it.
func (r *round) pauseIn(j job) time.Duration {
	return pick(r.Rand, r.shortPause(), time.Duration(r.Int64N(int64(j.took))))
}

// throughServers disrupts the coordinator, and leaves the servers to clean up.
func (r *round) throughServers() error {
	j := pick(r.Rand, r.device.jobs...)
	r.kind = j.name + " through the lasting servers"
	coordinator, err := r.start(token, r.lineOf(j, r.device.throughServers()))
	if err != nil {
		return err
	}
	coordinator.endsWithin(r.pauseIn(j))
	r.disrupt(coordinator.cmd.Process)
	return r.judge(coordinator, true)
}

// onLaunchedAgents disrupts one of three agents, or their coordinator.
func (r *round) onLaunchedAgents() error {
	j := pick(r.Rand, r.device.jobs...)
	r.kind = j.name + " on launched agents"
	coordinator, err := r.start(r.device.clientEnv, r.lineOf(j, " --launch local --ranks 3 --wait 10s"))
	if err != nil {
		return err
	}
	coordinator.endsWithin(r.pauseIn(j))
	agents := coordinator.agents()
	victim := pick(r.Rand, append(agents, coordinator.cmd.Process)...)
	hitsAgent := victim != coordinator.cmd.Process
	r.mayBlameHost = j.judgesHosts && hitsAgent && r.disruption.signal != 0
	r.disrupt(victim)
	err = r.judge(coordinator, !hitsAgent)
	for _, agent := range agents {
		gone := func() bool { return status(agent.Pid, "VmRSS") == 0 || agent.Signal(syscall.Signal(0)) != nil }
		if !eventually(gone) {
			err = errors.Join(err, fmt.Errorf("an agent outlived its coordinator: %v", coordinator), agent.Kill())
		}
	}
	return err
}
