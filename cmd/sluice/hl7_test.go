package main

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/dev/demo"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func bindLoopback(t *testing.T) net.Listener {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func unusedAddress(t *testing.T) string {
	socket := bindLoopback(t)
	defer socket.Close()
	return socket.Addr().String()
}

func TestTheHL7ChannelFromInitRuns(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	dir := t.TempDir()
	wantOutput(t, 0, "sluice hl7 send", "init", "--template", "hl7", "--name", "orders", dir)
	wantOutput(t, 0, "2 passed", "test", dir)
	address := unusedAddress(t)
	sample := filepath.Join(dir, "orders.hl7")
	wantOutput(t, 1, "message 1: no connection to .*refused", "hl7", "send", address, sample)
	p := start(t, []string{"INBOUND_ADDR=" + address, "OUT_DIR=" + filepath.Join(dir, "out")},
		"serve", "--listen", "127.0.0.1:0", "--channels", dir, "--database-url", pgtest.URL(t)).awaitURL()
	p.awaitLog("address=" + address)
	wantOutput(t, 1, "orders.yaml: line 1: .*not HL7", "hl7", "send", address, sample, filepath.Join(dir, "orders.yaml"))
	wantOutput(t, 0, `message 1: AA Application Accept\n  MSH\|.*\n  MSA\|AA\|1\n1 of 1 accepted`, "hl7", "send", address, sample)
	p.await(counts{Processed: 1})
	if got, err := os.ReadFile(filepath.Join(dir, "out", "orders.hl7")); !strings.Contains(string(got), "||SAMPLE^Ada||") {
		t.Errorf("the file holds %q, %v", got, err)
	}
}

// A hospital is a server that relays to the demo's lab. It has processed message 1, and errored two others.
type hospital struct {
	*process
	channel, database, address string
}

// patient is in every message of a hospital, and in no key or field.
const patient = "Zebulon"

func serveHospital(t *testing.T) hospital {
	lab := bindLoopback(t)
	go demo.ServeLab(lab)
	h := hospital{database: pgtest.URL(t), address: unusedAddress(t)}
	h.channel = `
name: orders
devices:
  - {name: in, type: mllp-listen, listen: "` + h.address + `"}
  - {name: store, type: queue, order_by: 'hl7("PID-3.1")'}
  - name: map
    type: transform
    hl7: {PID-5.1: '"ROE"', PID-1: 'hl7("PID-1") | tonumber'}
  - name: lab
    type: mllp-send
    address: ` + lab.Addr().String() + `
    on_reply: [{status: AE, then: error, reason: '{{ hl7("MSA-3") }} for {{ hl7("MSA-2") }}'}]
`
	h.process = serve(t, h.channel, "--database-url", h.database, "--log-level", "debug")
	h.awaitLog("address=" + h.address)
	header := "MSH|^~\\&|ADT|GENERAL|LAB|GENERAL|20260304130500||ADT^A01|" + patient + "|P|2.5\r"
	file := filepath.Join(t.TempDir(), "adt.hl7")
	text := header + "PID|1||11^^^GENERAL^MR||DOE^" + patient + "||19800214\rOBX|1|TX|||M\xfcller\r" +
		header + "PID|1||22||DOE^" + patient + "\rOBX|1|TX|||line 1\nline 2\r" +
		header + "PID|" + patient + "||33\r"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	wantOutput(t, 0, "3 of 3 accepted", "hl7", "send", h.address, file)
	h.await(counts{Processed: 1, Errored: 2})
	return h
}

func (p *process) get(path, bearer string) string {
	p.t.Helper()
	request, _ := http.NewRequestWithContext(p.t.Context(), http.MethodGet, p.url+path, nil)
	request.Header.Set("Authorization", "Bearer "+bearer)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		p.t.Fatalf("%s gave %s, %v: %s", path, response.Status, err, text)
	}
	return string(text)
}

func TestHL7ContentReachesNoLogMetricOrViewer(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	h := serveHospital(t)
	for _, sent := range []string{"\x0bMSH|" + patient + "\x1c\r", "\x0b" + patient + "\x0bMSH|^^|" + patient + "\x1c\r", patient} {
		conn, err := net.Dial("tcp", h.address)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, sent+"\x0b"+patient)
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}
	h.await(counts{Processed: 1, Errored: 4})
	wantOutput(t, 0, "Done", "user", "add", "v", "--role", "viewer", "--no-password", "--database-url", h.database)
	viewer := wantOutput(t, 0, `sluice_\w{26}`, "user", "token", "v", "t", "--database-url", h.database)[0]

	shown := h.get("/metrics", token)
	for path := range strings.FieldsSeq("/messages/1 /messages/2 /messages/3 /messages/4 /messages/5 /events /channels/orders") {
		shown += h.get(path, viewer) + h.get("/api/v1"+path, viewer)
	}
	shown += h.get(store+"/messages", viewer) + h.get("/channels/orders/queues/store/errors", viewer) + h.stderr.String()
	if at := strings.Index(shown, patient); at >= 0 {
		t.Errorf("content is shown: %s", shown[max(0, at-300):at+20])
	}
	if !strings.Contains(h.get("/api/v1/messages/2", token), "required for "+patient) {
		t.Error("an administrator does not see the reason")
	}
}

func TestAnHL7MappingIsPreviewedAndSavedAsATest(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	h := serveHospital(t)
	replay := func(channel, pattern string) {
		files, _ := filepath.Glob(filepath.Join(writeChannel(t, channel), "*.yaml"))
		wantOutput(t, 0, pattern, "replay", "--channel", files[0], "--database-url", h.database)
	}
	replay(h.channel, "0 would change, 3 would not, 0 not compared")
	replay(strings.Replace(h.channel, `"ROE"`, `"POE"`, 1), "PID-5.1: ROE → POE")

	dir := writeChannel(t, h.channel)
	for _, id := range []string{"1", "2", "3"} {
		if err := os.WriteFile(filepath.Join(dir, "orders-"+id+".test.yaml"), []byte(h.get("/api/v1/messages/"+id+"/test.yaml", token)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantOutput(t, 0, "3 passed", "test", dir)

	const wrong = `channel: orders.yaml
tests:
  - name: wrong
    input: {body: "MSH|^~\\&||||||||1||||||||8859/1\nPID|1||||DOE^Zoë\n"}
    expect: {sent: {lab: [{body: "MSH|^~\\&||||||||1||||||||8859/1\nPID|1||||DOE^Zoë\n", hl7: {PID-5.2: Zoe}}]}}
`
	if err := os.WriteFile(filepath.Join(dir, "orders-1.test.yaml"), []byte(wrong), 0o600); err != nil {
		t.Fatal(err)
	}
	wantOutput(t, 1, `expected → actual\s+PID-5.1: DOE → ROE\n.*another value\s+expected → actual\s+PID-5.2: Zoe → Zoë\n`, "test", dir)
}
