package spec

import (
	"strconv"
	"strings"
)

// maxListedGPUs is far more than a host has.
const maxListedGPUs = 64

// GPUList gives each of the GPUs that s names. Only a storage benchmark takes more than one.
func GPUList(s Spec) []string { return strings.Split(GPU.Of(s), ",") }

// CheckOneGPU refuses a list of GPUs.
func CheckOneGPU(s Spec) error {
	if len(GPUList(s)) > 1 {
		return GPU.Errorf("only gds bench takes several GPUs; give one, or %s", NearestGPU)
	}
	return nil
}

// severalGPUs lets a choice of one GPU also be a list, such as 0,2 or 0-3.
func severalGPUs(one syntax[string]) syntax[string] {
	list := listOf(maxListedGPUs, func(word string) ([]string, error) {
		from, to, _ := strings.Cut(word, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		isRange := firstErr == nil && lastErr == nil && first <= last
		if !isRange {
			gpu, err := one.parse(word)
			return []string{gpu}, err
		}
		var gpus []string
		for number := first; number <= last && len(gpus) <= maxListedGPUs; number++ {
			gpu, err := one.parse(strconv.Itoa(number))
			if err != nil {
				return nil, err
			}
			gpus = append(gpus, gpu)
		}
		return gpus, nil
	}, one.format)
	parse := func(text string) (string, error) {
		gpus, err := list.parse(text)
		return list.format(gpus), err
	}
	return syntax[string]{parse: parse, format: one.format}
}
