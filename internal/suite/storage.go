package suite

import (
	"context"
	"errors"
	"strings"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/gds"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// launchedSetting names the launched host that ran a storage test.
const launchedSetting = "launched_on"

func launchedSuffix(host string) string { return ", on " + host }

func (t Test) storageJob() gds.Job {
	job := gds.NewJob(t.Name, t.Spec)
	job.Swept = t.Swept
	return job
}

// RunStorage measures storage tests on this host. Their failures are recorded.
func (p Plan) RunStorage(ctx context.Context, system host.System, rec *result.Recorder) error {
	for _, test := range p {
		if ctx.Err() == nil {
			test.storageJob().Record(ctx, rec, system)
		}
	}
	return ctx.Err()
}

// RunStorageOn measures storage tests on each of the hosts. They take turns, since on storage that
// they share, each would measure the others' load. A host that fails does not stop the rest.
func (p Plan) RunStorageOn(ctx context.Context, hosts *cluster.Cluster, rec *result.Recorder) error {
	if err := hosts.NoneAnswer(); err != nil {
		return err
	}
	for _, test := range p {
		for _, node := range hosts.Nodes {
			if ctx.Err() == nil {
				recordFrom(node.Name, test.Swept, runStorageOn(ctx, node, test), rec)
			}
		}
	}
	return ctx.Err()
}

func runStorageOn(ctx context.Context, node *cluster.Node, test Test) *result.Run {
	err := node.Lost()
	if err == nil {
		var reply protocol.StorageReply
		request := protocol.StorageRequest{Name: test.Name, Spec: test.Spec}
		reply, err = protocol.Storage.Call(ctx, node.Client, 0, request)
		if err == nil {
			return &reply.Run
		}
	}
	failed := &result.Recorder{Run: result.New("")}
	if ctx.Err() == nil {
		failed.EndTest(test.storageJob().Unstarted(), result.Failed, err)
	}
	return failed.Run
}

// recordFrom adds a host's own run to the whole, under the name by which the host was launched.
func recordFrom(name string, swept spec.Swept, own *result.Run, rec *result.Recorder) {
	for _, record := range own.Hosts {
		record.Name = name
		rec.AddHost(record)
	}
	for _, test := range own.Tests {
		ownName := test.Name
		test.Name += launchedSuffix(name)
		test.Swept = swept
		launched := result.Setting{Name: launchedSetting, Value: name, Source: result.FromFlag}
		test.Settings = append(test.Settings, launched)
		started := test
		started.Error = ""
		if len(own.Points) > 0 {
			rec.StartTest(started)
		}
		for _, point := range own.Points {
			if point.Test == ownName {
				point.Test = test.Name
				rec.AddPoint(point)
			}
		}
		if test.Status != result.OK {
			rec.EndTest(started, test.Status, errors.New(test.Error))
		}
	}
	for _, finding := range own.Findings {
		finding.Host = name
		if finding.Test != "" {
			finding.Test += launchedSuffix(name)
		}
		rec.AddFindings(finding)
	}
}

// asOnItsHost gives a test the name that it had on the launched host that ran it, if one did.
func asOnItsHost(test result.Test) (own result.Test, host string) {
	for _, setting := range test.Settings {
		if setting.Name == launchedSetting {
			host = setting.Value
			test.Name = strings.TrimSuffix(test.Name, launchedSuffix(host))
		}
	}
	return test, host
}
