package mllp_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mllp"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// adt returns a message. modes is MSH-15 and MSH-16, as in "AL|NE".
func adt(id, modes string) string {
	return "MSH|^~\\&|ADT|EAST|LAB|WEST|20260304||ADT^A01|" + id + "|P|2.5|||" + modes + "\rPID|1||11||Sample^Ada\r"
}

func framed(message string) string { return "\x0b" + message + "\x1c\r" }

func ack(code, id string) string {
	return framed("MSH|^~\\&|||||||ACK|9|P|2.5\rMSA|" + code + "|" + id + "\r")
}

func bind(t testing.TB) net.Listener {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func freeAddress(t testing.TB) string {
	socket := bind(t)
	defer socket.Close()
	return socket.Addr().String()
}

// A peer is the other end of a connection. It shares no code with the devices.
type peer struct {
	net.Conn
	t    testing.TB
	from *bufio.Reader
}

func newPeer(t testing.TB, conn net.Conn) *peer {
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return &peer{conn, t, bufio.NewReader(conn)}
}

func dial(t testing.TB, address string) *peer {
	t.Helper()
	var conn net.Conn
	enginetest.Eventually(t, func() (err error) {
		conn, err = net.Dial("tcp", address)
		return err
	})
	return newPeer(t, conn)
}

func (p *peer) write(text string) { _, _ = io.WriteString(p, text) } // the next read shows a failure

// read returns the next frame's message, or "" if the connection has ended.
func (p *peer) read() string {
	frame, err := p.from.ReadString(0x1c)
	if err != nil {
		return ""
	}
	_, _ = p.from.Discard(1)
	return strings.TrimSuffix(strings.TrimPrefix(frame, "\x0b"), "\x1c")
}

// want checks the start of the MSA of each of the next answers. "" stands for the end of the connection.
func (p *peer) want(starts ...string) {
	p.t.Helper()
	for _, want := range starts {
		_, got, _ := strings.Cut(p.read(), "\rMSA|")
		if !strings.HasPrefix(got, want) || (want == "" && got != "") {
			p.t.Fatalf("got the MSA %q, want %q", got, want)
		}
	}
}

// A store is a channel that keeps what it gets. verdict may be nil.
type store struct {
	verdict  func(*devices.Message) devices.Verdict
	mu       sync.Mutex
	messages []*devices.Message
}

func (s *store) emit(_ context.Context, messages ...*devices.Message) []devices.Verdict {
	var verdict devices.Verdict
	if s.verdict != nil {
		verdict = s.verdict(messages[0])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if verdict.Err == nil {
		s.messages = append(s.messages, messages...)
	}
	return []devices.Verdict{verdict}
}

func (s *store) bodies() (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		all = append(all, string(m.Body()))
	}
	return all
}

// listen runs a listener, and returns its address once it takes connections.
func listen(t testing.TB, settings string, s *store) string {
	address := freeAddress(t)
	devicetest.Run(t, mllp.ListenKind(), "listen: "+address+"\n"+settings, s.emit)
	return address
}

// serve runs a receiver. It calls answer for each message, with the number of its connection, from 1.
func serve(t testing.TB, socket net.Listener, answer func(p *peer, connection int, id string)) string {
	go func() {
		for number := 1; ; number++ {
			conn, err := socket.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				p := &peer{conn, t, bufio.NewReader(conn)}
				for message := p.read(); message != ""; message = p.read() {
					answer(p, number, append(strings.Split(message, "|"), make([]string, 10)...)[9])
				}
			}()
		}
	}()
	return socket.Addr().String()
}

func accept(p *peer, _ int, id string) { p.write(ack("AA", id)) }

// send returns the sort of a message's result, and its reason.
func send(t testing.TB, sender devices.Processor, body string) string {
	result := sender.Process(t.Context(), devices.NewMessage([]byte(body)))
	return devicetest.Sort(result) + ": " + result.Reason
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, which lacks %q", got, part)
		}
	}
}
