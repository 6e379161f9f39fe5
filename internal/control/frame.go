package control

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
)

// maxMessageSize is the most bytes of JSON in one message.
const maxMessageSize = 16 << 20

// A frame is a big-endian 32-bit length and that many bytes of JSON. Two lengths carry no JSON.
const (
	heartbeatFrame = 0
	goodbyeFrame   = math.MaxUint32
)

// ErrProtocol is a peer that passed the hello and then sent something malformed.
var ErrProtocol = errors.New("broke the control protocol")

var errGoodbye = errors.New("goodbye")

// Message is one thing that the peer sent.
type Message struct {
	Kind string          `json:"kind"`
	Body json.RawMessage `json:"body,omitempty"`
}

// Decode reads the body. Fields that into lacks are ignored, so that a newer peer can add some.
func (m Message) Decode(into any) error {
	if len(m.Body) == 0 {
		return nil
	}
	if err := json.Unmarshal(m.Body, into); err != nil {
		return fmt.Errorf("reading the peer's %.40q message: %w", m.Kind, err)
	}
	return nil
}

func frameHeader(length uint32) []byte { return binary.BigEndian.AppendUint32(nil, length) }

func encodeFrame(kind string, body any) ([]byte, error) {
	payload, err := json.Marshal(struct {
		Kind string `json:"kind"`
		Body any    `json:"body,omitempty"`
	}{kind, body})
	if err != nil {
		return nil, fmt.Errorf("encoding a %q message: %w", kind, err)
	}
	if len(payload) > maxMessageSize {
		return nil, fmt.Errorf("a %q message of %d bytes is over the control limit of %d MiB",
			kind, len(payload), maxMessageSize>>20)
	}
	return append(frameHeader(uint32(len(payload))), payload...), nil
}

// readMessage returns the next message, passing over heartbeats.
func readMessage(r io.Reader) (Message, error) {
	var length uint32
	for length == heartbeatFrame {
		if err := binary.Read(r, binary.BigEndian, &length); err != nil {
			return Message{}, err
		}
	}
	if length == goodbyeFrame {
		return Message{}, errGoodbye
	}
	if length > maxMessageSize {
		return Message{}, fmt.Errorf("%w: it announced a message of %d bytes, over the limit of %d MiB",
			ErrProtocol, length, maxMessageSize>>20)
	}
	// The buffer grows with the bytes that arrive, not with the length that the peer claims.
	var payload bytes.Buffer
	if _, err := io.CopyN(&payload, r, int64(length)); err != nil {
		return Message{}, err
	}
	var message Message
	if err := json.Unmarshal(payload.Bytes(), &message); err != nil {
		return Message{}, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return message, nil
}
