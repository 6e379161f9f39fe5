package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"stride/test/calnic"
	"stride/test/duet"
	"stride/test/mlx5sim"
)

// A fabric rank's stream, beside the same stream between two ends.

const oneFlow = "stride fabric run --launch local --ranks 2 --pattern incast -s 8 --no-save --format json"

func init() {
	const title = "8-byte writes of a fabric run"
	write := stream{verb: "write", device: mlx5sim.InfiniBand, qps: 1}
	register(row{
		name: "cost/fabric", title: "ConnectX, " + title, unit: instructions, subject: countFabricStream,
		against: "`stride write bw`", reference: write.strideCount(""), target: atMost(1.2),
	}, row{
		name: "rate/fabric", title: title, unit: messageRate.unit, subject: timeFabricStream,
		against: "`stride write bw`", reference: stride(minimal, "write bw -s 8"+briefly, messageRate),
		target: atLeast(0.8),
	})
}

// countFabricStream runs the agents under callgrind. Only the sender's emulator prints marks.
func countFabricStream(b *rig) (float64, error) {
	agent := filepath.Join(b.dir, "counted-agent")
	counter := strings.Replace(callgrind, "mlx5sim_catch_up", "mlx5sim_fault", 1)
	script := fmt.Sprintf("#!/bin/sh\nexec %s '%s' \"$@\" 2>>output\n", counter, b.stride)
	if err := os.WriteFile(agent, []byte(script), 0o700); err != nil {
		return 0, err
	}
	line := fmt.Sprintf("%s -d %s -n %d --timeout 2m --agent-path %s", oneFlow, mlx5sim.InfiniBand, 1<<18, agent)
	return counted(emulated{job: job{client: line}, settings: "ON_DOORBELL=1 MARK=16384"}, readDumps)(b)
}

func timeFabricStream(b *rig) (float64, error) {
	dir, err := os.MkdirTemp(b.dir, "fabric-")
	if err != nil {
		return 0, err
	}
	fabric, err := calnic.Open(dir)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	cmd := b.command(ctx, oneFlow+" -D 250ms", 0)
	cmd.Env = append(cmd.Env, fabric.Host(minimal).Env()...)
	end := duet.One(cmd)
	if err := end.Err(); err != nil {
		return 0, err
	}
	return messageRate.ofStride(duet.Outcome{Client: end})
}
