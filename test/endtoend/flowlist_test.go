//go:build cgo && !race

package endtoend

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/result"
	"stride/internal/spec"
)

const onLocalRanks = "stride fabric run --launch local -d soft0 --format json "

// trafficOfRun is all that a run says it sent.
func trafficOfRun(run *result.Run) (lines []string) {
	for _, point := range run.Points {
		lines = append(lines, fmt.Sprint(point.Messages, " messages of ", point.Fabric.MessageBytes))
	}
	for _, flow := range run.Flows {
		class := -1
		if flow.TrafficClass != nil {
			class = *flow.TrafficClass
		}
		lines = append(lines, fmt.Sprintf("%d %s %s %d %d", flow.Point, flow.From, flow.To, flow.Bytes, class))
	}
	slices.Sort(lines)
	return lines
}

func TestAnExportedPlanSendsWhatThePlanDoes(t *testing.T) {
	here := thisHost(t)
	text := "defaults: {iterations: 2, dscp: 26, qps: 2}\ntests:\n" +
		"  - {name: '=1+1', jobs: [{pattern: incast, size: 2M}, {pattern: fft3d, size: 100, dscp: 8}]}\n" +
		"  - {pattern: all-to-all, size: [64K, 1M], message_size: 8K}\n"
	for _, name := range spec.Pattern.Choices {
		own := map[string]string{spec.Halo3D: "cells: 20, compute: 1ms", spec.HPL: "order: 300, block: 50"}[name]
		if own == "" {
			own = "size: 200001"
		}
		text += fmt.Sprintf("  - {pattern: %s, %s}\n", name, own)
	}
	plan := savedAs(t, "plan.yaml", text)
	list := filepath.Join(t.TempDir(), "flows.csv")
	run(t, here, "stride fabric run %s --dry-run --out %s", plan, list).expect(0)
	if written, err := os.ReadFile(
		list,
	); err != nil ||
		!strings.Contains(string(written), "\n'=1+1 incast,'=1+1 incast,") {
		t.Errorf("a name is not kept as text: %.300s, %v", written, err)
	}
	want := trafficOfRun(run(t, here, onLocalRanks+"--no-save %s", plan).expect(0).document())
	got := trafficOfRun(run(t, here, onLocalRanks+"--no-save %s", list).expect(0).document())
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// The NICs count every Write: one to warm up each QP that carries data, and then the measured ones.
func TestTheExamplesMoveWhatTheyList(t *testing.T) {
	for _, c := range []struct {
		pose, args           string
		bytes, messages, qps uint64
	}{
		{"connectx6", "moe-all-to-all.csv", 8699 * 21 << 10, 190, 12},
		{"efa", "moe-all-to-all.csv -q 2 --message-size 128M", 8699 * 21 << 10, 48, 24},
		{"chelsio", "trace-replay.csv -n 2", 2 * 102802688, 212, 6},
	} {
		examples, err := filepath.Abs("../../examples")
		if err != nil {
			t.Fatal(err)
		}
		ended, stats := onCalnic(t, "run "+shellescape.Quote(examples)+"/"+c.args, fourOf("POSE="+c.pose)...)
		var writes uint64
		for _, host := range stats {
			writes += host.Writes
		}
		if point := ended.point(); point.Fabric.Bytes != c.bytes || point.Messages != c.messages ||
			writes != c.messages+c.qps {
			t.Errorf(
				"%s: %d bytes in %d messages, and the NICs saw %d Writes",
				c.args,
				point.Fabric.Bytes,
				point.Messages,
				writes,
			)
		}
	}
}

func TestManyFlowsShareQPsOfTheirServiceLevel(t *testing.T) {
	var text strings.Builder
	text.WriteString("id,from,to,bytes,sl,after\n0,h0,h1/calnic0,1,5\n")
	for i := 1; i < 2000; i++ {
		fmt.Fprintf(&text, "%d,%d,%d,%d,%d,%d\n", i, i%2*2, i%2*2+1, i, 5+i%2, i/2)
	}
	ended, stats := onCalnic(
		t,
		"run -n 3 --post-api ibv_wr "+savedAs(t, "flows.csv", text.String()),
		fourOf("LINK=ib")...)
	// Two lanes carry data, and two more the signals from their receivers to the other sender.
	point := ended.point()
	if point.Fabric.QPs != 4 || point.Fabric.Flows != 2 || point.Messages != 6000 ||
		point.Fabric.FlowTimes.Samples != 6000 {
		t.Errorf("got %+v", point.Fabric)
	}
	if stats[0].ServiceLevels != 5 || stats[2].ServiceLevels != 6 {
		t.Errorf("the NICs saw the service levels %d and %d", stats[0].ServiceLevels, stats[2].ServiceLevels)
	}
}

func TestAListIsRefusedBeforeAnyTraffic(t *testing.T) {
	here := thisHost(t)
	for rows, want := range map[string]string{
		"0,4,1M,":               `flows.csv:3: unknown rank "4": the job has ranks 0 to 3`,
		"rank7x,0,1M,":          `flows.csv:3: unknown rank "rank7x": it is not among the job's hosts`,
		"rank1/mlx5_9,0,1M,":    `flows.csv:3: unknown rank "rank1/mlx5_9": that host takes part with soft0`,
		"rank1/soft0,1,1M,":     "flows.csv:3: the flow goes to itself, since rank1/soft0 and 1 are both rank1/soft0",
		"rank1:soft0,0,1M,":     `flows.csv:3: unknown rank "rank1:soft0": put a slash between`,
		"1,0,1M, -s 1M":         "--size: applies only to",
		"1,0,1M,1 --rate 1%":    "--rate: the flow list's start times",
		"1,0,1M,1 --min-bw 1%":  "--min-bw: a flow list with start times",
		"1,0,1M, --max-p99 1s":  "--max-p99: applies only to a latency probe",
		"1,0,1M, --pattern hpl": "either a pattern or a flow list",
	} {
		row, flags, _ := strings.Cut(rows, " ")
		list := savedAs(t, "flows.csv", "from,to,bytes,start\n0,1,1M\n"+row)
		run(t, here, "stride fabric run --launch local -d soft0 --no-save %s %s", list, flags).expect(2, want)
	}
	list := savedAs(t, "flows.csv", "from,to,bytes\n0,1,1M\n")
	suite := savedAs(t, "suite.yaml", "tests: [{flows: "+list+"}]")
	run(t, here, "stride fabric run %s --dry-run --out %s", suite, list).expect(2, "would overwrite")
	run(t, here, "stride suite run %s --loopback --out %s", suite, list).expect(2, "would overwrite")
}

func TestOnlyTheSameListRerunsAndLinesUp(t *testing.T) {
	here := thisHost(t)
	stride := "env XDG_DATA_HOME=" + t.TempDir() + " stride "
	const local = "fabric run --launch local --ranks 2 -d soft0 --repeat 3 "
	list := savedAs(t, "flows.csv", "from,to,bytes\n0,1,3K\n1,0,1K\n")
	run(t, here, stride+local+"%s --label first", list).expect(0)
	run(t, here, "%s history rerun first --label again", stride).expect(0)
	run(
		t,
		here,
		stride+local+"%s --label copy",
		savedAs(t, "copy.tsv", "Src\tDst\tSize\n0\t1\t3072\n1\t0\t1024"),
	).expect(0)
	if err := os.WriteFile(list, []byte("from,to,bytes\n0,1,1K\n1,0,3K\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, here, "%s history rerun first", stride).expect(2, "flows.csv has changed since the run")
	run(t, here, stride+local+"%s --label other", list).expect(0)
	for label, linesUp := range map[string]bool{"again": true, "copy": true, "other": false} {
		compared := run(t, here, stride+"compare first %s", label)
		if apart := find("only in first, with list", compared.Outcome) != nil; apart == linesUp {
			t.Error(compared)
		}
	}
}

func TestAProbeRunsBesideEachSizeInItsClass(t *testing.T) {
	ended, stats := onCalnic(t, "run --pattern incast -s 64K,1M -D 200ms --dscp 26 --max-p99 10s "+
		"--beside 'latency -n 100' --beside 'send lat -n 100 --dscp 46 --on-ranks 2,3 --max-p99 1ns'", fourOf("RATE=10 IN_ORDER=1")...)
	run := ended.expect(3).document()
	var names []string
	for _, point := range run.Points {
		if point.Latency == nil {
			continue
		}
		names = append(names, point.Test)
		if loaded := strings.HasSuffix(
			point.Test,
			" together",
		); loaded != (point.Idle != nil) ||
			loaded && point.Idle.Samples < 100 {
			t.Errorf("%s has the idle samples %+v", point.Test, point.Idle)
		}
	}
	if len(names) != 8 || names[7] != "send-lat for incast at 1M together" {
		t.Errorf("got %q", names)
	}
	for _, check := range run.Checks {
		strict := strings.HasPrefix(check.Test, "send-lat")
		if check.Verdict != result.Inconclusive && strict != (check.Verdict == result.Fail) {
			t.Errorf("got %+v", check)
		}
	}
	if ports := run.Test(
		"latency for incast at 64K",
	).Ports; len(run.Checks) != 8 || ports[0].Host != "h1" ||
		ports[1].Host != "h0" {
		t.Errorf("got %d checks, and the ports %+v", len(run.Checks), ports)
	}
	// At each size, both hosts have a QP of the incast and one of a probe. A DSCP gets ECN's bit.
	const ofLoad, ofProbe = 26<<2 | 2, 46<<2 | 2
	if stats[1].TrafficClasses != 4*ofLoad || stats[2].TrafficClasses != 2*ofLoad+2*ofProbe {
		t.Errorf("the NICs saw the classes %+v", stats)
	}
}

func TestAProbeInASuiteRerunsAndNeedsSamples(t *testing.T) {
	here := thisHost(t)
	stride := "env XDG_DATA_HOME=" + t.TempDir() + " stride "
	suite := savedAs(t, "suite.yaml", `tests:
  - name: short
    jobs:
      - {test: read lat, iterations: 1, rate: 20msg/s, max_p99: 10s}
      - flows: [{from: 0, to: 1, bytes: 1}]
`)
	for _, command := range []string{"suite run " + suite + " --loopback -d soft0", "history rerun last --launch local"} {
		run(
			t,
			here,
			stride+"%s",
			command,
		).expect(3, "inconclusive short read-lat together", "a 99th percentile needs 100")
	}
}
