package logs

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// interleaved mixes texts as processes that share a file do: in order, a few lines at a time.
func interleaved(random *rand.Rand, texts ...string) string {
	var queues [][]string
	for _, text := range texts {
		queues = append(queues, slices.Collect(strings.Lines(text)))
	}
	var mixed strings.Builder
	for len(queues) > 0 {
		i := random.IntN(len(queues))
		count := min(1+random.IntN(12), len(queues[i]))
		mixed.WriteString(strings.Join(queues[i][:count], ""))
		queues[i] = queues[i][count:]
		queues = slices.DeleteFunc(queues, func(queue []string) bool { return len(queue) == 0 })
	}
	return mixed.String()
}

func TestTwoTestsInOneFileAreReadRightOrRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const slowRead = "read bw [65536 x5000 20.97]"
	for other, want := range map[string]string{
		writer(2) + slowRow + rule:                                 slow,
		client("RDMA_Read BW Test", 2) + bwHeader + slowRow + rule: slowRead,
	} {
		for range 1000 {
			text := interleaved(random, writer(1)+bwRow+rule, other)
			runs, err := Parse("f", []byte(text))
			if got := digest(runs); err == nil && got != fast+"; "+want && got != want+"; "+fast {
				t.Fatalf("got %q from\n%s", got, text)
			}
		}
	}
}

func TestTheEndsOfATestInOneFileAreOneRun(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	// Neither end has a row until both have connected.
	serverStart := server("RDMA_Write BW Test", 1)
	clientStart := client("RDMA_Write BW Test", 1)
	const table = bwHeader + bwRow + rule
	for range 1000 {
		text := interleaved(random, serverStart, clientStart) + interleaved(random, table, table)
		if runs, err := Parse("f", []byte(text)); err != nil || digest(runs) != fast {
			t.Fatalf("got %q, %v from\n%s", digest(runs), err, text)
		}
	}
}
