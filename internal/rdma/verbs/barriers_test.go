//go:build cgo

package verbs_test

import (
	"cmp"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"stride/test/need"
)

// orderedSteps names the instructions whose order a NIC can see, on x86-64 and then on arm64.
var orderedSteps = []struct {
	name        string
	instruction *regexp.Regexp
}{
	{"", regexp.MustCompile(`\(%rsp\)|\[sp`)},
	{"store32", regexp.MustCompile(`^movl %\w+, .*\)$|^str w`)},
	{"store64", regexp.MustCompile(`^movq %\w+, .*\)$|^str x`)},
	{"store512", regexp.MustCompile(`^st4 `)},
	{"release32", regexp.MustCompile(`^stlr w`)},
	{"load8", regexp.MustCompile(`^movzbl .*\), |^ldrb `)},
	{"flush", regexp.MustCompile(`^sfence$|^dsb st$`)},
	{"to-device", regexp.MustCompile(`^dmb oshst$`)},
	{"from-device", regexp.MustCompile(`^lfence$|^dmb oshld$`)},
}

func stepsOf(assembly, function string) string {
	_, body, _ := strings.Cut(assembly, "\n"+function+":")
	body, _, _ = strings.Cut(body, "\t.size")
	var steps []string
	for line := range strings.Lines(body) {
		instruction := strings.Join(strings.Fields(line), " ")
		for _, step := range orderedSteps {
			if step.instruction.MatchString(instruction) {
				steps = append(steps, strings.Fields(step.name)...)
				break
			}
		}
	}
	return strings.Join(steps, " ")
}

// No emulator sees a missing barrier, so this reads the compiled code. The orders are those of libmlx5's
// post_send_db, mlx5_post_recv, mlx5_get_next_cqe and mlx5_arm_cq.
func TestDirectPathHasLibmlx5sBarriers(t *testing.T) {
	orders, known := map[string]map[string]string{
		"amd64": {
			"doorbell":          "store32 flush store64 flush",
			"blueflame":         "store32 flush " + strings.Repeat("store64 ", 8) + "flush",
			"completion":        "load8 from-device store32",
			"stride_direct_arm": "store32 flush store64 flush",
		},
		"arm64": {
			"doorbell":          "to-device store32 flush store64 flush",
			"blueflame":         "to-device store32 flush store512 flush",
			"receives":          "to-device store32",
			"completion":        "load8 from-device store32 store32 release32",
			"stride_direct_arm": "store32 flush store64 flush",
		},
	}[runtime.GOARCH]
	if !known {
		t.Skip("this CPU has no direct path")
	}
	command := strings.Fields(cmp.Or(os.Getenv("CC"), "gcc") + " " + os.Getenv("CGO_CFLAGS"))
	command = append(command, "-O2", "-S", "-o", "-", "testdata/barriers.c")
	assembly, err := exec.CommandContext(t.Context(), need.Program(t, command[0]), command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, assembly)
	}
	for function, want := range orders {
		if got := stepsOf(string(assembly), function); !strings.Contains(got, want) {
			t.Errorf("%s compiles to %q, which lacks %q", function, got, want)
		}
	}
}
