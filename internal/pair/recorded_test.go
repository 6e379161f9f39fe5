package pair

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"stride/internal/control"
)

// recorded returns what one end sent in a test between two copies of the first release.
func recorded(t *testing.T, end side) (messages []control.Message) {
	const helloSize, goodbye = 16, math.MaxUint32
	stream, err := os.ReadFile("../../test/compat/testdata/v1/pair-" + end.String() + ".bin")
	if err != nil {
		t.Fatal(err)
	}
	for frames := bytes.NewBuffer(stream[helloSize:]); frames.Len() > 0; {
		if length := binary.BigEndian.Uint32(frames.Next(4)); length != 0 && length != goodbye {
			messages = append(messages, readWhole[control.Message](t, frames.Next(int(length))))
		}
	}
	return messages
}

// readWhole fails if a field is no longer read, or would no longer be sent as it was.
func readWhole[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%T: %v", value, err)
	}
	again, _ := json.Marshal(value)
	var was, is any
	if json.Unmarshal(text, &was) != nil || json.Unmarshal(again, &is) != nil || !within(was, is) {
		t.Errorf("the first release sent\n%s\nand as a %T that becomes\n%s", text, value, again)
	}
	return value
}

// within reports whether is holds all of was. It may have gained fields.
func within(was, is any) bool {
	switch was := was.(type) {
	case map[string]any:
		fields, _ := is.(map[string]any)
		for key, value := range was {
			if !within(value, fields[key]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := is.([]any)
		return slices.EqualFunc(was, items, within)
	}
	return was == is
}

type exchangeCheck func(t *testing.T, args, answer []byte)

func (s step[Args, Answer]) addCheck(checks map[string]exchangeCheck) {
	checks[s.name] = func(t *testing.T, args, answer []byte) {
		readWhole[Args](t, args)
		readWhole[Answer](t, answer)
	}
}

func TestTheFirstReleasesMessagesKeepEveryField(t *testing.T) {
	checks := map[string]exchangeCheck{}
	for _, s := range []interface {
		addCheck(map[string]exchangeCheck)
	}{
		stepBegin, stepOpen, stepConnect, stepClock, stepArm, stepRun, stepAwait, stepCollect, stepReport, stepEnd,
	} {
		s.addCheck(checks)
	}
	answers := map[uint64][]byte{}
	for _, message := range recorded(t, server) {
		answer := readWhole[reply](t, message.Body)
		if answers[answer.ID] = answer.Answer; message.Kind != kindReply {
			t.Errorf("the server's %q is no longer a reply", message.Kind)
		}
	}
	seen := map[string]bool{}
	for _, message := range recorded(t, client) {
		asked := readWhole[request](t, message.Body)
		if seen[message.Kind] = true; checks[message.Kind] == nil {
			t.Fatalf("the step %q is gone", message.Kind)
		}
		checks[message.Kind](t, asked.Args, answers[asked.ID])
	}
	if len(seen) != len(checks) {
		t.Errorf("the recording has only %v", seen)
	}
}
