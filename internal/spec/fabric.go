package spec

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits on a fabric run.
const (
	MaxHosts = 16384
	// MaxRanks allows every host 16 ports.
	MaxRanks = 16 * MaxHosts
	// MaxCollectiveBytes bounds one rank's buffer, which is streamed and never held.
	MaxCollectiveBytes = 1 << 44
	// MaxFabricMessage bounds a message, and with it a rank's memory.
	MaxFabricMessage = 128 << 20
)

// The values of Pattern.
const (
	AllToAll      = "all-to-all"
	AllReduce     = "all-reduce"
	AllGather     = "all-gather"
	ReduceScatter = "reduce-scatter"
	Broadcast     = "broadcast"
	SendRecv      = "sendrecv"
	Incast        = "incast"
	OneToMany     = "one-to-many"
	Bisection     = "bisection"
	Halo3D        = "halo3d"
	FFT3D         = "fft3d"
	HPL           = "hpl"
)

// Collectives lists the patterns that nccl-tests has too. They are laid out rail by rail.
func Collectives() []string {
	return []string{AllToAll, AllReduce, AllGather, ReduceScatter, Broadcast, SendRecv}
}

// IsCollective reports whether a pattern is among Collectives.
func IsCollective(pattern string) bool { return slices.Contains(Collectives(), pattern) }

// What a fabric run sends.
var (
	Pattern = declare(Option{Name: "pattern", Argument: "NAME", Scope: Fabric,
		Help: "a collective (all-to-all, all-reduce, all-gather, reduce-scatter, broadcast, sendrecv), " +
			"incast, one-to-many, bisection, halo3d, fft3d or hpl"},
		orOtherJobs(oneOf(append(Collectives(), Incast, OneToMany, Bisection, Halo3D, FFT3D, HPL)...)), "")
	// PatternSize is Size without the limit of one message. Users know it as size.
	PatternSize = declare(Option{Name: "pattern-size", Argument: "SIZES", Scope: Fabric,
		Help: "a collective's buffer, as in nccl-tests (default 64M), else a message (default 1M); " +
			"a list or range sweeps"},
		sizesUpTo(MaxCollectiveBytes), nil)
	MessageSize = declare(Option{Name: "message-size", Argument: "SIZE", Scope: Fabric,
		Help: "cut transfers into messages of this size (default 1M)"}, oneSize(MaxFabricMessage), 1<<20)
	Senders = declare(Option{Name: "senders", Argument: "LIST", Scope: Fabric,
		Help: "incast: numbers of senders to sweep, such as 1-4 (default: all other ranks)"},
		integers(1, MaxRanks), nil)
	Streams = declare(Option{Name: "streams", Argument: "LIST", Scope: Fabric,
		Help: "numbers of QPs per flow to sweep, such as 1,2,4"}, integers(1, 1024), nil)
	Grid = declare(Option{Name: "grid", Argument: "XxYxZ", Scope: Fabric,
		Help: "halo3d, fft3d, hpl: ranks along each axis, such as 4x4x3 (default: as even as possible)"},
		dimensions(MaxRanks), nil)
	Cells = declare(Option{Name: "cells", Argument: "XxYxZ", Scope: Fabric,
		Help: "halo3d: cells per rank (default 100x100x100)"}, dimensions(1<<14), []int{100, 100, 100})
	Variables = declare(Option{Name: "vars", Argument: "N", Scope: Fabric,
		Help: "halo3d: doubles per cell (default 8)"}, integer(1, 1024), 8)
	Compute = declare(Option{Name: "compute", Argument: "TIME", Scope: Fabric,
		Help: "halo3d: pause before each exchange, such as 216us"}, duration(0, time.Second), 0)
	Order = declare(Option{Name: "order", Argument: "N", Scope: Fabric,
		Help: "hpl: order of the matrix (default 8192)"}, integer(2, 1<<25), 8192)
	Block = declare(Option{Name: "block", Argument: "NB", Scope: Fabric,
		Help: "hpl: block size (default 256)"}, integer(1, 1<<14), 256)
	OnRanks = declare(Option{Name: "on-ranks", Argument: "LIST", Scope: Fabric,
		Help: "run on these ranks only, in this order, such as 0-47"}, integers(0, MaxRanks-1), nil)
	Delay = declare(Option{Name: "delay", Argument: "TIME", Scope: Fabric,
		Help: "start this job this much later than the jobs that run beside it"}, duration(0, time.Hour), 0)
)

// FabricOptions lists the options that only a fabric run takes.
func FabricOptions() []*Option {
	return slices.DeleteFunc(slices.Clone(options), func(option *Option) bool { return option.Scope != Fabric })
}

func oneSize(limit uint64) syntax[uint64] {
	return syntax[uint64]{
		parse: func(text string) (uint64, error) {
			size, err := ParseBytes(text)
			if err != nil || size < 1 || size > limit {
				return 0, wrongValue(text, "a size from 1 to %s", FormatBytes(limit))
			}
			return size, nil
		},
		format:   FormatBytes,
		quantity: plainNumber[uint64]("B", false),
	}
}

// dimensions reads 4x4x3, 4 x 4 and 4,4,3.
func dimensions(high int) syntax[[]int] {
	return syntax[[]int]{
		parse: func(text string) ([]int, error) {
			if err := checkZeroGroup(text); err != nil {
				return nil, err
			}
			var lengths []int
			commas := strings.NewReplacer("x", ",", "X", ",", "×", ",", "*", ",").Replace(text)
			for _, word := range strings.SplitN(commas, ",", 3) {
				length, err := integer(1, high).parse(strings.TrimSpace(word))
				if err != nil {
					return nil, wrongValue(text, "up to three whole numbers from 1 to %d, such as 4x4x3", high)
				}
				lengths = append(lengths, length)
			}
			return lengths, nil
		},
		format: func(lengths []int) string {
			words := make([]string, len(lengths))
			for i, length := range lengths {
				words[i] = strconv.Itoa(length)
			}
			return strings.Join(words, "x")
		},
	}
}
