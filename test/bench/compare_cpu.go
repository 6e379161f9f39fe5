package main

import (
	"fmt"

	"stride/test/mlx5sim"
)

// What a message costs the CPU through the vendors' own libraries and on the direct path, on mlx5sim.

const instructions = "instructions"

// stream is 8-byte messages of one verb.
type stream struct {
	verb, device string
	qps          int
	// connection is perftest's and stride's -c, if any.
	connection string
}

func (s stream) flags() string {
	flags := fmt.Sprintf(" -d %s -s 8 -q %d", s.device, s.qps)
	if s.connection != "" {
		flags += " -c " + s.connection
	}
	return flags
}

func (s stream) String() string { return fmt.Sprintf("8-byte %ss, %s", s.verb, plural(s.qps, "QP")) }

// settings has the NIC run only when its client looks for a completion, so that no poll is wasted.
func (s stream) settings(needsCredit bool) string {
	switch {
	case s.device == mlx5sim.EFA:
		return "ON_POLL=1"
	case needsCredit:
		return "ON_DOORBELL=1"
	}
	return "ON_DOORBELL=1 SINK=1"
}

// messages is enough for the marks that are read, on each QP, and is a multiple of every list.
func (s stream) messages() int { return 1 << 18 / s.qps }

func (s stream) strideCount(more string) side {
	args := fmt.Sprintf("%s bw%s -n %d --warm-up 0 --timeout 2m %s", s.verb, s.flags(), s.messages(), more)
	return perMessage(strideJob("", args), s.settings(s.verb == "send" && s.connection == ""))
}

func (s stream) perftestCommand(tuning string, messages int) string {
	return fmt.Sprintf("ib_%s_bw%s -N -n %d %s", s.verb, s.flags(), messages, tuning)
}

func (s stream) perftestCount(tuning string) side {
	return perMessage(perftestJob("", s.perftestCommand(tuning, s.messages())), s.settings(false))
}

// perftestsBest is the cheapest way that was found to run perftest on libmlx5. Longer lists gain under 1%.
const perftestsBest = "-l 512 -Q 512 -t 1024"

func init() {
	for _, verb := range []string{"write", "send", "read"} {
		for _, qps := range []int{1, 64} {
			s := stream{verb: verb, device: mlx5sim.InfiniBand, qps: qps}
			register(row{
				name: fmt.Sprintf("cost/%s/%d", verb, qps), title: "ConnectX, " + s.String(), unit: instructions,
				subject: s.strideCount(""), reference: s.perftestCount(perftestsBest),
				against: "`ib_" + verb + "_bw " + perftestsBest + "`", target: atMostAThird,
			})
		}
	}
	write := stream{verb: "write", device: mlx5sim.InfiniBand, qps: 1}
	register(row{
		name: "cost/write/limit", title: "ConnectX, " + write.String(), unit: instructions,
		subject: write.strideCount(""), against: "limit", reference: exactly(40), target: atMost(1),
		perftest: write.perftestCount(""),
	}, row{
		name: "cost/latency", title: "ConnectX, inside a read latency sample", unit: instructions,
		subject: perSample(strideJob("", "read lat -D 1m -d "+mlx5sim.InfiniBand)),
		against: "limit", reference: exactly(180), target: atMost(1),
		perftest: perSample(perftestJob("", "ib_read_lat -n 5000000 -d "+mlx5sim.InfiniBand)),
	})
	registerThroughVerbs()
	registerPlaced()
	registerTimes()
}

var atMostAThird = target{0, 1.0 / 3, "≤ ⅓"}

// registerThroughVerbs gives perftest the inline size that stride chooses.
func registerThroughVerbs() {
	const efasBest = "-l 512 -t 1024 -I 0"
	for _, c := range []struct {
		name, title    string
		stream         stream
		ours, perftest string
	}{
		{
			"wr/write", "ConnectX with `ibv_wr`", stream{"write", mlx5sim.InfiniBand, 1, ""},
			"--post-api ibv_wr", perftestsBest + " -I 8",
		},
		{
			"wr/send", "ConnectX with `ibv_wr`", stream{"send", mlx5sim.InfiniBand, 1, ""},
			"--post-api ibv_wr", perftestsBest + " -I 8",
		},
		{
			"wr/read", "ConnectX with `ibv_wr`", stream{"read", mlx5sim.InfiniBand, 64, ""},
			"--post-api ibv_wr", perftestsBest,
		},
		{
			"post_send/write", "ConnectX with `ibv_post_send`", stream{"write", mlx5sim.InfiniBand, 1, ""},
			"--post-api ibv_post_send", perftestsBest + " -I 8 --use_old_post_send",
		},
		{"ud/send", "ConnectX over UD", stream{"send", mlx5sim.InfiniBand, 1, "UD"}, "", perftestsBest + " -I 8"},
		{"uc/write", "ConnectX over UC", stream{"write", mlx5sim.InfiniBand, 1, "UC"}, "", perftestsBest + " -I 8"},
		{"efa/send", "EFA", stream{"send", mlx5sim.EFA, 1, "SRD"}, "", efasBest},
		{"efa/read", "EFA", stream{"read", mlx5sim.EFA, 1, "SRD"}, "", "-l 512 -t 1024"},
	} {
		register(row{
			name: "cost/" + c.name, title: c.title + ", " + c.stream.String(), unit: instructions,
			subject: c.stream.strideCount(c.ours), reference: c.stream.perftestCount(c.perftest),
			against: "`ib_" + c.stream.verb + "_bw " + c.perftest + "`", target: atMost(1),
		})
	}
}

// registerPlaced sets messages that are scattered over memory beside perftest's in its one small buffer.
func registerPlaced() {
	const scattered = "--working-set 16M --random-offsets --regions 64"
	write := stream{verb: "write", device: mlx5sim.InfiniBand, qps: 1}
	for _, c := range []struct{ name, flags string }{
		{"in-order", "--working-set 16M"},
		{"scattered", scattered},
		{"wr", scattered + " --post-api ibv_wr"},
		{"post_send", scattered + " --post-api ibv_post_send"},
	} {
		register(row{
			name: "cost/memory/" + c.name, title: "ConnectX, 8-byte writes, `" + c.flags + "`", unit: instructions,
			subject: write.strideCount(c.flags), reference: write.perftestCount(""),
			against: "`ib_write_bw`", target: atMost(1),
		})
	}
}

// registerTimes has no sends, since a sink returns no credit.
func registerTimes() {
	for _, verb := range []string{"write", "read"} {
		for _, qps := range []int{1, 64} {
			s := stream{verb: verb, device: mlx5sim.InfiniBand, qps: qps}
			theirs := s.perftestCommand(perftestsBest, 1<<24/qps)
			register(row{
				name: fmt.Sprintf("time/%s/%d", verb, qps), title: "ConnectX, " + s.String(), unit: "ns",
				subject:   timed(strideJob("", verb+" bw"+s.flags()+briefly), messageRate.ofStride),
				reference: timed(perftestJob("", theirs), messageRate.ofPerftest),
				against:   "`ib_" + verb + "_bw " + perftestsBest + "`", target: atMost(1),
			})
		}
	}
}
