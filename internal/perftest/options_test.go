package perftest

import (
	"io"
	"strings"
	"testing"
)

func translateLine(line string) (*options, error) {
	words := strings.Fields(line)
	parsed, err := parseCommandLine(words[2:])
	if err != nil {
		return nil, err
	}
	return translate(words[0], words[1], parsed)
}

func TestFlagsKeepTheirMeaningsAndDefaults(t *testing.T) {
	for line, wanted := range map[string]string{
		"write bw":             "--iterations 5000; --warm-up 0s; --qps 1 --tx-depth 128; --post-list 1 --cq-mod 1 --inline 0; --ib-port 1",
		"read bw -s 8K":        "--iterations 1000; --cq-mod 100",
		"send bw -n 20 -s 8":   "--tx-depth 20 --rx-depth 512; --cq-mod 20",
		"write bw -l 16 -t 64": "--tx-depth 64; --post-list 16 --cq-mod 16",
		"send bw -q 4 --mr_per_qp --recv_post_list 8":      "--regions 4; --recv-post-list 8; --lock-free=false",
		"write bw --no_lock --rate_limit 1 --burst_size 9": "--burst 9; --lock-free",
		"write bw -a":                               "--size 2,4,8,; 4M,8M; --cq-mod 100",
		"write lat --perform_warm_up -f 2":          "--warm-up 0s",
		"write bw -D 10":                            "--duration 6s --warm-up 2s",
		"write bw -D10 -f1":                         "--duration 8s --warm-up 1s",
		"write bw --run_inf":                        "--duration forever; --interval 5s",
		"write bw host -Fbq4 --ib-d=mlx5_1":         "--bidirectional; --qps 4; --device mlx5_1",
		"write bw -R -T 106":                        "--rdma-cm; --tclass 106",
		"write bw --rate_limit 1024 --rate_units M": "--rate 8.589934592Gb/s",
		"atomic lat -A CMP_AND_SWAP":                "--atomic-op compare-swap; --tx-depth 1",
		"write lat --report-histogrm":               "--immediate=false",
	} {
		o, err := translateLine(line)
		if err != nil {
			t.Errorf("%s: %v", line, err)
			continue
		}
		got := strings.Join(o.test.Args(), " ")
		for want := range strings.SplitSeq(wanted, "; ") {
			if !strings.Contains(got, want) {
				t.Errorf("%s became %q, which lacks %q", line, got, want)
			}
		}
	}
}

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	for line, want := range map[string]string{
		"write bw --odp -c UC":                         "applies only to --connection RC, UD, XRC and DC",
		"write bw -U":                                  "--report-unsorted applies only to latency tests",
		"write lat -U -n 1000001":                      "at most 1000000 samples",
		"write bw --burst_size 4":                      "--burst_size applies only with --rate_limit",
		"send bw --recv_post_list 3":                   "1000 is not a multiple of --recv_post_list",
		"send lat --recv_post_list 2":                  "--recv_post_list applies only to bandwidth tests",
		"write bw --wait_destroy 1.5":                  "not a whole number",
		"write bw --nonesuch":                          "--nonesuch",
		"write bw -Z":                                  "-Z",
		"write bw --rep":                               "ambiguous",
		"write bw -s":                                  "--size needs a value",
		"write bw --all=yes":                           "takes no value",
		"write bw -c XRC -R":                           "applies only to RC",
		"write bw -c DC --use_old_post_send":           "DC cannot be posted through ibv_post_send",
		"write bw -q 0":                                "--qp: ",
		"write bw -n 4":                                "at least 5",
		"write bw -a -D 5":                             "--all applies only",
		"write bw -D 4 -f 2":                           "--margin leaves nothing",
		"write bw -T 106":                              "--tos applies only with -R",
		"write bw --output latency":                    "not one of bandwidth, message_rate",
		"write bw --rate_limit 1 --rate_limit_type HW": "--rate_limit_type",
		"write bw -w NaN":                              "--limit_bw",
		"write bw one two":                             "one host",
		"send lat -q 2":                                "--qp applies only",
	} {
		if _, err := translateLine(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestMistakesNameTheFlagThatWasGiven(t *testing.T) {
	err := Run(t.Context(), "ib_write_bw", []string{"-d", "absent"}, io.Discard, io.Discard)
	if err == nil || !strings.HasPrefix(err.Error(), "--ib-dev: there is no device") {
		t.Errorf("got %v", err)
	}
}
