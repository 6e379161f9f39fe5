package control

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
)

// The protocol versions that this build speaks.
const (
	OldestVersion = 2
	NewestVersion = 2
)

// helloSize equals the size of perftest's opening message, so each program reads the other's whole
// and neither waits for bytes that never come.
const helloSize = 16

const magic = "STRIDE"

// perftestHello is perftest's opening message: its version, padded with zeros.
var perftestHello = regexp.MustCompile(`^(\d+\.\d+)\x00+$`)

// Why a hello can fail.
var (
	errNotStride = errors.New("does not speak stride's protocol")
	errPerftest  = errors.New("is stock perftest")
	ErrVersion   = errors.New("has no protocol version in common with this end")
	ErrToken     = errors.New("failed authentication")
)

// authentication is what an end says about its token.
type authentication uint8

const (
	tokenAbsent   authentication = iota
	tokenOffered                 // a client that also accepts an open server
	tokenRequired                // an end that accepts only a holder of its token
)

// hello opens a connection, the client's first. Its layout is the same in every version:
// the magic, then big-endian oldest (2), newest (2), features (4), authentication (1) and a zero.
type hello struct {
	oldest, newest uint16
	// features are optional extensions, used where both ends set the bit. None is defined.
	features uint32
	auth     authentication
}

func ownHello(auth authentication) hello {
	return hello{oldest: OldestVersion, newest: NewestVersion, auth: auth}
}

func (h hello) bytes() []byte {
	b := binary.BigEndian.AppendUint16([]byte(magic), h.oldest)
	b = binary.BigEndian.AppendUint16(b, h.newest)
	b = binary.BigEndian.AppendUint32(b, h.features)
	return append(b, byte(h.auth), 0)
}

func parseHello(b [helloSize]byte) (hello, error) {
	fields, ok := bytes.CutPrefix(b[:], []byte(magic))
	if !ok {
		if version := perftestHello.FindSubmatch(b[:]); version != nil {
			return hello{}, fmt.Errorf("%w %s, which has a protocol of its own; "+
				"run stride at both ends, or pair with it through `stride perftest`", errPerftest, version[1])
		}
		return hello{}, fmt.Errorf("%w (it sent %+q); check the host and port", errNotStride, b[:])
	}
	return hello{
		oldest:   binary.BigEndian.Uint16(fields),
		newest:   binary.BigEndian.Uint16(fields[2:]),
		features: binary.BigEndian.Uint32(fields[4:]),
		auth:     authentication(fields[8]),
	}, nil
}

// checkVersions refuses a peer whose range misses ours. Both speak the newest version that they share.
func checkVersions(own, peer hello) error {
	if min(own.newest, peer.newest) >= max(own.oldest, peer.oldest) {
		return nil
	}
	older := "there"
	if own.newest < peer.oldest {
		older = "here"
	}
	return fmt.Errorf("%w (it speaks %d to %d, this end %d to %d); upgrade stride %s",
		ErrVersion, peer.oldest, peer.newest, own.oldest, own.newest, older)
}

// needsProof says whether two hellos lead to TLS and the proof of a token. Both ends reach the same
// answer, so each can give its own user the reason for a refusal.
func needsProof(client, server hello) (bool, error) {
	const giveToken = "with --token-file or STRIDE_TOKEN"
	switch {
	case server.auth != tokenAbsent && client.auth == tokenAbsent:
		return false, fmt.Errorf("%w: the server admits only holders of its token, and the client has none; "+
			"give the client the server's token %s", ErrToken, giveToken)
	case server.auth == tokenAbsent && client.auth == tokenRequired:
		return false, fmt.Errorf("%w: the client was given a token, and the server is open, "+
			"so it cannot prove who it is; give the server the same token %s, or give the client none",
			ErrToken, giveToken)
	}
	return server.auth != tokenAbsent, nil
}
