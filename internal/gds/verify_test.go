package gds

import (
	"bytes"
	"os"
	"strings"
	"testing"
)

func wantFault(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want %q", err, word)
		}
	}
}

func overwrite(t *testing.T, file *os.File, data []byte, offset int64) {
	t.Helper()
	if _, err := file.WriteAt(data, offset); err != nil {
		t.Fatal(err)
	}
	if err := file.Sync(); err != nil {
		t.Fatal(err)
	}
}

func TestVerifyNamesTheFaultTheFileAndTheOffset(t *testing.T) {
	const at = 69632 // the second block of the second I/O
	for want, damage := range map[string]func(own, others []byte) []byte{
		"offset 69732 of NAME: a wrong byte": func(own, _ []byte) []byte {
			own[at+100] ^= 1
			return own[at : at+blockBytes]
		},
		"offset 69632 of NAME: a misplaced block, which belongs at offset 8192;": func(own, _ []byte) []byte {
			return own[8192 : 8192+blockBytes]
		},
		"offset 69632 of NAME: a misplaced block, which belongs at offset 69632 of another": func(_, others []byte) []byte {
			return others[at : at+blockBytes]
		},
		"offset 69632 of NAME: a block of zeros": func(_, _ []byte) []byte { return make([]byte, blockBytes) },
	} {
		for _, options := range []string{"write=false", "write=true"} {
			b := benchOf(t, "verify=true size=64K file-size=256K threads=2 "+options)
			if _, err := measure(t, b, 64<<10, 9); err != nil {
				t.Fatal(err)
			}
			w := b.workers[1]
			overwrite(t, plainFile(t, w), damage(contentOf(t, w), contentOf(t, b.workers[0])), at)
			_, err := measure(t, b, 64<<10, 4)
			wantFault(t, err, strings.Replace(want, "NAME", w.spans[0].name, 1))
		}
	}
}

func TestALostWriteIsFoundAtTheEnd(t *testing.T) {
	b := benchOf(t, "verify=true write=true size=64K")
	old := contentOf(t, b.workers[0])
	if _, err := measure(t, b, 64<<10, 32); err != nil || b.Check(t.Context()) != nil {
		t.Fatalf("a sound file fails: %v", err)
	}
	const last = 2<<20 - blockBytes
	overwrite(t, plainFile(t, b.workers[0]), old[last:], last)
	wantFault(
		t,
		b.Check(t.Context()),
		"offset 2093056",
		"a stale block, from write 1 to that place and not from write 2",
	)
}

func TestAShortReadIsAFailure(t *testing.T) {
	b := benchOf(t, "size=64K")
	if err := plainFile(t, b.workers[0]).Truncate(68 << 10); err != nil {
		t.Fatal(err)
	}
	_, err := measure(t, b, 64<<10, 2)
	wantFault(t, err, "offset 65536 of "+b.workers[0].spans[0].name, "a short read, of only 4096")

	for missing, want := range map[int]string{8: "a short read", 7: "a wrong byte"} {
		found := append(make([]byte, blockBytes-missing), bytes.Repeat([]byte{poison}, missing)...)
		if at, fault := firstFault(found, make([]byte, blockBytes), false); at != blockBytes-missing ||
			!strings.HasPrefix(fault, want) {
			t.Errorf("%d bytes missing: at %d, %s", missing, at, fault)
		}
	}
}
