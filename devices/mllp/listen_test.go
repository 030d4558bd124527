package mllp_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mllp"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
)

func TestTheListenerKeepsTheContract(t *testing.T) {
	address := freeAddress(t)
	devicetest.CheckSource(t, mllp.ListenKind(), "listen: "+address, func() {
		if conn, err := net.Dial("tcp", address); err == nil {
			_, _ = conn.Write([]byte(framed(adt("1", ""))))
			_ = conn.Close()
		}
	})
}

func TestTheAckAnswersItsMessageInTheSendersDelimiters(t *testing.T) {
	p := dial(t, listen(t, "", new(store)))
	for message, pattern := range map[string]string{
		adt("7", ""): `^MSH\|\^~\\&\|LAB\|WEST\|ADT\|EAST\|\d{14}\+0000\|\|ACK\^A01\^ACK\|\w{20}\|P\|2\.5\rMSA\|AA\|7\r$`,
		"\uFEFFMSH#$%#A#B#C#D###ADT$A01#7|8#T#2.2\nPID#1": `^MSH#\$%#C#D#A#B#\S+##ACK\$A01#\w+#T#2\.2\rMSA#AA#7\|8\r$`,
	} {
		p.write(framed(message))
		if got := p.read(); !regexp.MustCompile(pattern).MatchString(got) {
			t.Errorf("%q got %q", message, got)
		}
	}
}

func TestTheHeaderDecidesWhichAckIsSent(t *testing.T) {
	s := &store{verdict: func(m *devices.Message) devices.Verdict {
		if strings.Contains(string(m.Body()), "|bad|") && m.Fault == "" {
			return devices.Verdict{Err: devices.Permanent(errors.New("no | such ward"))}
		}
		return devices.Verdict{}
	}}
	requested := dial(t, listen(t, "", s))
	always := dial(t, listen(t, "ack: always", s))
	for modes, codes := range map[string][2]string{
		"": {"AA", "AE"}, "AL|NE": {"CA", "CR"}, "AL|AL": {"CA", "AE"}, "SU": {"CA", ""}, "ER": {"", "CR"},
		"NE|NE": {"", ""}, "NE|AL": {"AA", "AE"}, "|AL": {"AA", "AE"}, "|ER": {"", "AE"},
	} {
		for i, id := range []string{"good", "bad"} {
			// The last message shows that nothing else was sent before its answer.
			requested.write(framed(adt(id, modes)) + framed(adt("last", "")))
			if codes[i] != "" {
				requested.want(codes[i] + "|" + id)
			}
			requested.want("AA|last")
		}
		always.write(framed(adt("good", modes)) + framed(adt("bad", modes)))
		always.want("AA|good", `AE|bad|no \F\ such ward`)
	}
	always.write(ack("AA", "1") + framed(adt("last", "")))
	always.want("AA|last")

	// A failure that nobody is told of is stored.
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := slices.IndexFunc(s.messages, func(m *devices.Message) bool { return m.Fault != "" && string(m.Body()) == adt("bad", "NE|NE") })
	if kept < 0 {
		t.Error("a failed message of a sender that takes no ACK was dropped")
	}
}

func TestFramesAreFoundHoweverTheyArrive(t *testing.T) {
	s := new(store)
	p := dial(t, listen(t, "", s))
	for _, c := range []byte(framed(adt("1", ""))) {
		p.write(string([]byte{c}))
	}
	large := adt("4", "") + "OBX|1|ED|||" + strings.Repeat("a\x1cb\x0b", 500_000)
	p.write("\r\n" + framed(adt("2", "")) + "\n\x0b" + adt("half", "")[:60] + framed(adt("3", "")) + framed(large))
	p.want("AA|1", "AA|2", "AA|3", "AA|4")
	if !slices.Equal(s.bodies(), []string{adt("1", ""), adt("2", ""), adt("3", ""), large}) {
		t.Errorf("got %.200q", s.bodies())
	}
}

func TestHalfAFrameIsNeverStored(t *testing.T) {
	s := new(store)
	address := listen(t, "read_timeout: 100ms", s)
	idle := dial(t, address)
	for _, sent := range []string{"\x0b" + adt("1", ""), "\x0b" + adt("1", "") + "\x1c", adt("1", ""), "GET / HTTP/1.1\r\n\r\n"} {
		stalled := dial(t, address)
		stalled.write(sent)
		stalled.want("")
		cut := dial(t, address)
		cut.write(sent)
		_ = cut.Conn.(*net.TCPConn).CloseWrite()
		cut.want("")
	}
	idle.write(framed(adt("2", "")))
	idle.want("AA|2")
	if len(s.bodies()) != 1 {
		t.Errorf("got %q", s.bodies())
	}
}

func TestAFrameThatCannotBeTakenIsStoredAsErroredAndRejected(t *testing.T) {
	s := new(store)
	p := dial(t, listen(t, "max_body: 1KB", s))
	p.write(framed("hello") + framed(adt("2", "AL")+strings.Repeat("x", 100_000)) + framed(adt("3", "")))
	p.want("AR||the frame is not HL7", "CR|2|the message is larger than the limit of 1KB", "AA|3")
	if got := s.bodies(); !slices.Equal(got, []string{"hello", "", adt("3", "")}) || s.messages[0].Fault == "" || s.messages[1].Fault == "" {
		t.Errorf("got %q", got)
	}
	p.write(framed(`MSH|^~\&|ADT|EAST|LAB|WEST|2026`))
	p.want("AR||the header has neither")
}

func TestAMessageThatIsNotStoredIsNotAcceptedOrOvertaken(t *testing.T) {
	recovered := make(chan struct{})
	s := &store{verdict: func(m *devices.Message) devices.Verdict {
		select {
		case <-recovered:
		default:
			if strings.Contains(string(m.Body()), "|first|") {
				return devices.Verdict{Err: errors.New("db.internal is down")}
			}
		}
		return devices.Verdict{}
	}}
	address := listen(t, "max_wait: 50ms", s)
	oneWay := dial(t, address)
	oneWay.write(framed(adt("first", "NE")) + framed(adt("last", "")))
	for modes, want := range map[string]string{"": "AR|first|the message cannot be taken now", "AL": "CE|first"} {
		p := dial(t, address)
		p.write(framed(adt("first", modes)) + framed(adt("second", modes)))
		p.want(want, "")
	}
	if s.bodies() != nil {
		t.Errorf("got %q", s.bodies())
	}
	close(recovered)
	oneWay.want("AA|last")
	if !slices.Equal(s.bodies(), []string{adt("first", "NE"), adt("last", "")}) {
		t.Errorf("got %q", s.bodies())
	}
}

func TestTheAckComesOnlyAfterTheCommit(t *testing.T) {
	storing := make(chan struct{})
	commit := make(chan struct{})
	p := dial(t, listen(t, "", &store{verdict: func(*devices.Message) devices.Verdict {
		close(storing)
		<-commit
		return devices.Verdict{}
	}}))
	p.write(framed(adt("1", "")))
	<-storing
	_ = p.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	p.want("")
	close(commit)
	_ = p.SetReadDeadline(time.Now().Add(time.Minute))
	p.want("AA|1")
}

func TestOnlyAllowedSendersConnect(t *testing.T) {
	refused := dial(t, listen(t, "allow_from: [10.0.0.0/8, 127.0.0.2]", new(store)))
	refused.write(framed(adt("1", "")))
	refused.want("")

	address := listen(t, "allow_from: 127.0.0.0/8\nmax_connections: 1", new(store))
	first := dial(t, address)
	first.write(framed(adt("1", "")))
	first.want("AA|1")
	second := dial(t, address)
	second.write(framed(adt("2", "")))
	second.want("")

	for settings, want := range map[string]string{
		"listen: ':2575'":                            "MLLP has no sign-in",
		"listen: 'lab.example.org:2575'":             "MLLP has no sign-in",
		"listen: ':2575'\nallow_from: lab":           "write an IP address",
		"listen: ':2575'\nallow_from: []":            "an empty list allows nobody",
		"listen: '127.0.0.1'\nallow_anonymous: true": "write HOST:PORT",
	} {
		devicetest.Refuse(t, mllp.ListenKind(), settings, want)
	}
}

func TestBothDevicesUseTLSWithClientCertificates(t *testing.T) {
	server, client, stranger := certtest.New(t), certtest.New(t), certtest.New(t)
	s := new(store)
	address := listen(t, fmt.Sprintf("tls: {cert_file: %q, key_file: %q, client_ca_file: %q}", server.File, server.KeyFile, client.File), s)
	plain := dial(t, address)
	plain.write(framed(adt("1", "")))
	plain.want("")
	anonymous := newPeer(t, tls.Client(dial(t, address).Conn, &tls.Config{RootCAs: server.Config.RootCAs, ServerName: "127.0.0.1"}))
	anonymous.write(framed(adt("1", "")))
	anonymous.want("")

	with := func(authority, own certtest.Cert) string {
		settings := fmt.Sprintf("address: %s\ntls: {ca_file: %q, cert_file: %q, key_file: %q}", address, authority.File, own.File, own.KeyFile)
		return send(t, devicetest.Open(t, mllp.SendKind(), settings), adt("1", ""))
	}
	wantText(t, with(server, stranger), "outage: ", "TLS")
	wantText(t, with(stranger, client), "outage: ", "certificate")
	wantText(t, send(t, devicetest.Open(t, mllp.SendKind(), "tls: {}\naddress: "+address), adt("1", "")), "outage: ", "certificate")
	wantText(t, with(server, client), "pass: ")
	if len(s.bodies()) != 1 {
		t.Errorf("got %q", s.bodies())
	}
}
