package spec

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Limits on the shape of memory.
const (
	MaxWorkingSet = 64 << 40
	MaxRegions    = 65536
	MaxMixSizes   = 64
	// MaxMixCycle bounds the messages after which a mix repeats.
	MaxMixCycle = 100_000
)

// Share is one size of a mix, and how many messages of each cycle have it.
type Share struct {
	Size   uint64
	Weight int
}

// Mix is message sizes in rising order, with weights in their lowest terms.
type Mix []Share

// Cycle is the sum of the weights.
func (m Mix) Cycle() (messages int) {
	for _, share := range m {
		messages += share.Weight
	}
	return messages
}

// Mean averages a figure of each size over the messages.
func (m Mix) Mean(of func(size float64) float64) float64 {
	var sum float64
	for _, share := range m {
		sum += float64(share.Weight) * of(float64(share.Size))
	}
	return sum / float64(m.Cycle())
}

// MeanBytes is the size of the average message.
func (m Mix) MeanBytes() float64 { return m.Mean(func(size float64) float64 { return size }) }

// Largest is the size of the longest message.
func (m Mix) Largest() uint64 { return m[len(m)-1].Size }

// String gives percentages where those are whole, so that each mix has one spelling.
func (m Mix) String() string {
	scale := 1
	if cycle := m.Cycle(); cycle > 0 && 100%cycle == 0 {
		scale = 100 / cycle
	}
	return formatList(m, func(share Share) string {
		return fmt.Sprintf("%s=%d", FormatBytes(share.Size), share.Weight*scale)
	})
}

// MixAt is what s sends for a point of a size: its mix, or else that size alone.
func (s Spec) MixAt(size uint64) Mix {
	if SizeMix.In(s) {
		return SizeMix.Of(s)
	}
	return Mix{{Size: size, Weight: 1}}
}

// MessageSizes lists the sizes that messages really have. Only for a mix do they differ from Sizes.
func (s Spec) MessageSizes() []uint64 {
	if !SizeMix.In(s) {
		return s.Sizes()
	}
	var sizes []uint64
	for _, share := range SizeMix.Of(s) {
		sizes = append(sizes, share.Size)
	}
	return sizes
}

// Scatters reports whether s spreads its messages over more than a small buffer in one region.
func (s Spec) Scatters() bool { return WorkingSet.In(s) || Regions.Of(s) > 1 }

// Unscattered is s in a small buffer with one region.
func (s Spec) Unscattered() Spec {
	return s.Without(WorkingSet.Option, RandomOffsets.Option, Regions.Option)
}

var sizeMix = syntax[Mix]{parse: parseMix, format: Mix.String}

func parseMix(text string) (Mix, error) {
	mix, err := listOf(MaxMixSizes, parseShare, nil).parse(text)
	if err != nil {
		return nil, err
	}
	if len(mix) < 2 {
		return nil, wrongValue(text, "two sizes or more, such as 4K=70,64K=30; one size is --size")
	}
	slices.SortFunc(mix, func(a, b Share) int { return cmp.Compare(a.Size, b.Size) })
	divisor := 0
	for i, share := range mix {
		if i > 0 && mix[i-1].Size == share.Size {
			return nil, fmt.Errorf("%s is listed twice; add up its weights", FormatBytes(share.Size))
		}
		divisor = greatestCommonDivisor(divisor, share.Weight)
	}
	for i := range mix {
		mix[i].Weight /= divisor
	}
	if cycle := Mix(mix).Cycle(); cycle > MaxMixCycle {
		return nil, fmt.Errorf("these weights repeat only after %d messages, and the limit is %d; round them",
			cycle, MaxMixCycle)
	}
	return mix, nil
}

// parseShare reads 4K=70, 4K:70% or 4K=0.7, or 4K for a weight of 1. It counts the weight in millionths.
func parseShare(word string) ([]Share, error) {
	const (
		parts    = 1e6
		heaviest = 1e9
		rounding = 1e-3
	)
	sizeText, weightText, weighted := strings.Cut(strings.Replace(word, ":", "=", 1), "=")
	if !weighted {
		weightText = "1"
	}
	size, err := ParseBytes(sizeText)
	if err != nil || size < 1 || size > MaxMessageBytes {
		return nil, wrongValue(word, "a size from 1 to %s and its weight, such as 64K=25", FormatBytes(MaxMessageBytes))
	}
	weight, unit, ok := cutNumber(strings.TrimSpace(weightText))
	scaled := math.Round(weight * parts)
	inRange := scaled >= 1 && weight <= heaviest && math.Abs(scaled-weight*parts) < rounding
	if !ok || !inRange || unit != "" && unit != "%" {
		return nil, wrongValue(word, "a size and a weight above 0 with at most six decimals, such as 64K=25")
	}
	return []Share{{Size: size, Weight: int(scaled)}}, nil
}

func greatestCommonDivisor(a, b int) int {
	if b == 0 {
		return a
	}
	return greatestCommonDivisor(b, a%b)
}

var workingSet = syntax[uint64]{
	parse: func(text string) (uint64, error) {
		const cacheLine = 64
		bytes, err := ParseBytes(text)
		if err != nil || bytes < cacheLine || bytes > MaxWorkingSet {
			return 0, wrongValue(text, "a size from %d to %s, such as 512M or 8G",
				cacheLine, FormatBytes(MaxWorkingSet))
		}
		return bytes, nil
	},
	format:   FormatBytes,
	quantity: plainNumber[uint64]("B", false),
}

func (s Spec) validateMemory() error {
	switch {
	case RandomOffsets.Of(s) && !WorkingSet.In(s):
		return RandomOffsets.Errorf("needs a --working-set to pick them from, such as 1G")
	case Regions.In(s) && Regions.Of(s) < Threads.Of(s):
		return Regions.Errorf("each of the %d threads registers its own memory; use at least %[1]d", Threads.Of(s))
	case Burst.In(s) && !Pace.In(s):
		return Burst.Errorf("applies only to a stream that --rate paces")
	case RxDepth.In(s) && RecvPostList.Of(s) > RxDepth.Of(s):
		return RecvPostList.Errorf("%d is more than --rx-depth; use 1 to %d", RecvPostList.Of(s), RxDepth.Of(s))
	}
	return nil
}
