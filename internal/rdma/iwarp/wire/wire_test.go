package wire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
)

func literal(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func request(rest string) []byte { return append([]byte("MPA ID Req Frame"), literal(rest)...) }
func reply(rest string) []byte   { return append([]byte("MPA ID Rep Frame"), literal(rest)...) }

func everyTruncationIsShort(t *testing.T, b []byte, parse func([]byte) error) {
	t.Helper()
	for n := range b {
		if err := parse(b[:n:n]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the first %d bytes of %x give %v", n, b, err)
		}
	}
}

var hellos = []struct {
	bytes []byte
	hello Hello
}{
	{
		request("1002 0004 0010 0010"),
		Hello{Revision: 2, Enhanced: true, Terms: Terms{ReadsAccepted: 16, ReadsIssued: 16}, Private: []byte{}},
	},
	{request("c001 0002 abcd"), Hello{Revision: 1, Markers: true, CRC: true, Private: []byte{0xab, 0xcd}}},
	{reply("2002 0000"), Hello{Reply: true, Revision: 2, Reject: true, Private: []byte{}}},
	{reply("5002 0005 8001 8002 ff"), Hello{
		Reply: true, Revision: 2, Enhanced: true, CRC: true, Private: []byte{0xff},
		Terms: Terms{ReadsAccepted: 1, ReadsIssued: 2, PeerToPeer: true, ReadyByWrite: true},
	}},
	{
		request("1002 0004 7fff 4000"),
		Hello{
			Revision: 2,
			Enhanced: true,
			Private:  []byte{},
			Terms:    Terms{ReadsAccepted: 0x3fff, ReadyBySend: true, ReadyByRead: true},
		},
	},
}

func TestHello(t *testing.T) {
	for _, c := range hellos {
		if got := c.hello.Append(nil); !bytes.Equal(got, c.bytes) {
			t.Errorf("%+v is written as %x, want %x", c.hello, got, c.bytes)
		}
		if got, err := ParseHello(c.bytes); err != nil || !reflect.DeepEqual(got, c.hello) {
			t.Errorf("%x is read as %+v, %v; want %+v", c.bytes, got, err, c.hello)
		}
		everyTruncationIsShort(t, c.bytes, func(b []byte) error { _, err := ParseHello(b); return err })
	}
}

func TestBadHello(t *testing.T) {
	for want, b := range map[string][]byte{
		"not an MPA frame": []byte("GET / HTTP/1.1\r\nHost: x\r\n\r\n"),
		"revision 3":       request("0003 0000"),
		"over the limit":   request("0001 0201"),
		"lacks its IRD":    request("1002 0003 000000"),
	} {
		if _, err := ParseHello(b); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", b, err, want)
		}
	}
}

var headers = []struct {
	bytes  string
	header Header
	frame  int
}{
	{"00174143 00000000 00000000 00000001 00000000", Header{Opcode: Send, Last: true, MSN: 1, Payload: 5}, 32},
	{
		"fffe0143 00000000 00000000 fffffffe 0000ffec",
		Header{Opcode: Send, MSN: 0xfffffffe, Offset: MaxPayload, Payload: MaxPayload},
		65540,
	},
	{
		"00124146 00000009 00000000 00000002 00000000",
		Header{Opcode: SendSolicitedInvalidate, Last: true, STag: 9, MSN: 2},
		24,
	},
	{"000ec140 00000000 00000000 00000000", Header{Opcode: Write, Last: true}, 20},
	{
		"ffff8142 01020304 05060708 090a0b0c",
		Header{Opcode: ReadResponse, STag: 0x01020304, Offset: 0x05060708090a0b0c, Payload: 65521},
		65544,
	},
	{
		"002e4141 00000000 00000001 00000007 00000000",
		Header{Opcode: ReadRequest, Last: true, MSN: 7, Payload: ReadBytes},
		52,
	},
	{
		"00164147 00000000 00000002 00000001 00000000",
		Header{Opcode: Terminate, Last: true, MSN: 1, Payload: CauseBytes},
		28,
	},
}

func TestHeader(t *testing.T) {
	for _, c := range headers {
		b := literal(c.bytes)
		if got := c.header.Append(nil); !bytes.Equal(got, b) || c.header.FrameBytes() != c.frame {
			t.Errorf("%+v is written as %x in a frame of %d, want %x in %d",
				c.header, got, c.header.FrameBytes(), b, c.frame)
		}
		var got Header
		if err := got.Parse(b); err != nil || got != c.header {
			t.Errorf("%x is read as %+v, %v; want %+v", b, got, err, c.header)
		}
		everyTruncationIsShort(t, b, got.Parse)
	}
}

func TestBadHeader(t *testing.T) {
	for text, want := range map[string]Cause{
		"000ec240": TaggedVersion,
		"00124043": UntaggedVersion,
		"000ec180": RDMAPVersion,
		"00124148": UnexpectedOpcode,
		"0012c143": UnexpectedOpcode,
		"00124140": UnexpectedOpcode,
		"000dc140": BrokenStream,
		"00114143": BrokenStream,
		"00124143 00000000 00000001 00000001 00000000": InvalidQueue,
	} {
		if err := new(Header).Parse(literal(text)); !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", text, err, want)
		}
	}
}

func TestChecksum(t *testing.T) {
	if sum := Checksum(Checksum(0, []byte("1234")), []byte("56789")); sum != 0xe3069283 {
		t.Errorf("the check value is %#x", sum)
	}
	for _, text := range []string{
		"00174143 00000000 00000000 00000001 00000000 68656c6c 6f000000 b990b10c",
		"000ec140 00000000 00000000 00000000 a30572ab",
	} {
		frame := literal(text)
		covered := frame[:len(frame)-CRCBytes]
		field := make([]byte, CRCBytes)
		PutCRC(field, Checksum(0, covered))
		if !bytes.HasSuffix(frame, field) || CRC(field) != Checksum(0, covered) {
			t.Errorf("%s gets the CRC %x", text, field)
		}
	}
}

func TestRead(t *testing.T) {
	b := literal("00000001 00000000 00000002 00000003 00000004 00000000 00000005")
	want := Read{SinkSTag: 1, SinkOffset: 2, Size: 3, SourceSTag: 4, SourceOffset: 5}
	if got, err := ParseRead(b); err != nil || got != want || !bytes.Equal(want.Append(nil), b) {
		t.Errorf("read as %+v, %v; written as %x", got, err, want.Append(nil))
	}
	everyTruncationIsShort(t, b, func(b []byte) error { _, err := ParseRead(b); return err })
}

func TestCause(t *testing.T) {
	if got := NoBuffer.Append(nil); !bytes.Equal(got, literal("12020000")) {
		t.Errorf("written as %x", got)
	}
	for text, want := range map[string]Cause{
		"12020000": NoBuffer, "1101c000 ffff": TargetBounds, "77770000": 0x7777,
		"21020000": NoBuffer, "10020000": AccessRights, "02020000": BadCRC, // as siw writes them
	} {
		if got, err := ParseCause(literal(text)); err != nil || got != want {
			t.Errorf("%s is read as %v, %v; want %v", text, got, err, want)
		}
	}
	everyTruncationIsShort(t, literal("12020000"), func(b []byte) error { _, err := ParseCause(b); return err })
	if got, want := TooLong.Error(), "a message is longer than its receive (layer 1, type 2, code 5)"; got != want {
		t.Errorf("shown as %q", got)
	}
}

func FuzzHello(f *testing.F) {
	for _, c := range hellos {
		f.Add(c.bytes)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		hello, err := ParseHello(b)
		if err != nil {
			return
		}
		written := hello.Append(nil)
		size, _ := HelloBytes(b)
		if again, err := ParseHello(written); err != nil || !reflect.DeepEqual(again, hello) || len(written) != size {
			t.Errorf("%+v comes back as %+v, %v", hello, again, err)
		}
	})
}

func FuzzFrame(f *testing.F) {
	for _, c := range headers {
		f.Add(append(literal(c.bytes), make([]byte, ReadBytes)...))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var header, again Header
		if header.Parse(b) != nil {
			return
		}
		if err := again.Parse(header.Append(nil)); err != nil || again != header || header.FrameBytes()%4 != 0 {
			t.Errorf("%+v comes back as %+v, %v", header, again, err)
		}
		payload := b[header.Opcode.HeaderBytes():]
		if read, err := ParseRead(payload); err == nil && !bytes.HasPrefix(payload, read.Append(nil)) {
			t.Errorf("%x is read as %+v", payload, read)
		}
		if cause, err := ParseCause(payload); err == nil {
			if again, _ := ParseCause(cause.Append(nil)); again != cause {
				t.Errorf("%v comes back as %v", cause, again)
			}
		}
	})
}
