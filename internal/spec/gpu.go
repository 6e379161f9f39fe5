package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Values of --gpu and --remote-gpu, beside a GPU's number or PCI address.
const (
	NearestGPU = "nearest"
	NoGPU      = "none"
)

// The libraries that may stand before a GPU, as in rocm:0.
const (
	CUDA = "cuda"
	ROCm = "rocm"
)

// Values of --gpu-via.
const (
	DataDirect   = "data-direct"
	NoDataDirect = "no-data-direct"
	DMABuf       = "dma-buf"
	PeerMemory   = "peer-memory"
	// NVIDIAPeerMem is PeerMemory by the name of NVIDIA's module.
	NVIDIAPeerMem = "nvidia-peermem"
)

// GPUChoice is a value of --gpu in its parts. Without an Address or a Number it means the nearest.
type GPUChoice struct {
	// Library is CUDA, ROCm, or empty for the one that the host's GPUs need.
	Library string
	// Address is as sysfs spells it.
	Address string
	Number  *int
}

func (c GPUChoice) String() string {
	text := cmp.Or(c.Address, NearestGPU)
	if c.Number != nil {
		text = strconv.Itoa(*c.Number)
	}
	if c.Library == "" {
		return text
	}
	return c.Library + ":" + text
}

// ParseGPU reads any value of --gpu but none.
func ParseGPU(text string) (GPUChoice, error) {
	const mostGPUs = 1024
	var choice GPUChoice
	word := strings.ToLower(strings.TrimSpace(text))
	if library, rest, _ := strings.Cut(word, ":"); library == CUDA || library == ROCm {
		choice.Library = library
		word = rest
	}
	number, isNumber := wholeNumber(word)
	choice.Address = busID(word)
	switch {
	case isNumber && number < mostGPUs:
		choice.Number = &number
	case choice.Address == "" && word != NearestGPU:
		return choice, wrongValue(text, "a GPU's number, its PCI address such as 0000:3b:00.0, %s or %s",
			NearestGPU, NoGPU)
	}
	return choice, nil
}

// busIDForm has the spellings of sysfs, lspci, nvidia-smi, CUDA, lshw, udev and the kernel's Xid messages.
var busIDForm = regexp.MustCompile(
	`^(?:pci[:@-])?(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}):([01][0-9a-f])(?:\.([0-7]))?$`)

// busID spells a PCI address as sysfs does, or is empty. A domain or function that is left out is 0.
func busID(word string) string {
	parts := busIDForm.FindStringSubmatch(word)
	if parts == nil {
		return ""
	}
	domain := strings.TrimLeft(parts[1], "0")
	return fmt.Sprintf("%04s:%s:%s.%s", domain, parts[2], parts[3], cmp.Or(parts[4], "0"))
}

var gpuChoice = syntax[string]{
	parse: func(text string) (string, error) {
		if strings.EqualFold(text, NoGPU) {
			return NoGPU, nil
		}
		choice, err := ParseGPU(text)
		return choice.String(), err
	},
	format: func(value string) string { return value },
}
