package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// releasesDir has a folder for each release. Its README says what is in one.
const releasesDir = "testdata/releases"

// The secrets of the releases' channels, and the password of their users.
const (
	releaseBillingKey     = "billing-key-for-tests"
	releasePortalPassword = "1234"
	releaseUserPassword   = "a password for tests"
)

// A releaseRecord is what a released binary answered and sent when it ran on a copy of its own dump.
type releaseRecord struct {
	dir string
	// Migrations has the SHA-256 of each migration file in the release.
	Migrations map[string]string `json:"migrations"`
	// LastID is the highest message id in the dump.
	LastID int64 `json:"last_id"`
	// Tokens has the secret of each API token, by its name.
	Tokens map[string]string `json:"tokens"`
	// Opened has the counts of each queue once the running job has ended.
	Opened map[string]counts `json:"opened"`
	// Reads change no message.
	Reads []releaseCall `json:"reads"`
	// Drain processes the backlog of every channel except accounts.
	Drain []releaseStep `json:"drain"`
	// Accounts is what that channel sent when its backlog was processed.
	Accounts []partnerRequest `json:"accounts"`
}

// A releaseCall is a request and its answer.
type releaseCall struct {
	// Request is a method and a path. The path /hook stands for the source of orders.
	Request string `json:"request"`
	Body    string `json:"body,omitempty"`
	// File names a file in the release's folder that is sent as the body.
	File           string `json:"file,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Token names the caller's token. The default is the built-in administrator's.
	Token  string `json:"token,omitempty"`
	Status int    `json:"status"`
	// Answer is nil where only the status counts.
	Answer any `json:"answer,omitempty"`
}

// A releaseStep is a call with what it led to.
type releaseStep struct {
	Purpose string `json:"purpose"`
	releaseCall
	Sent []partnerRequest `json:"sent,omitempty"`
	// Counts has the queues whose counts changed.
	Counts map[string]counts `json:"counts,omitempty"`
}

// A partnerRequest is one send. Those whose paths differ only in the last segment must keep their order.
type partnerRequest struct {
	Path string `json:"path"`
	Key  string `json:"key"`
	Meta string `json:"meta"`
	Body string `json:"body"`
	// These are empty for a message that is not in the dump, since they differ from run to run.
	ID             string `json:"id,omitempty"`
	TraceID        string `json:"trace_id,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

// forEachRelease runs a parallel subtest for each release's folder.
func forEachRelease(t *testing.T, test func(*testing.T, *releaseRecord)) {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(releasesDir, "*", "channels"))
	requireNoError(t, err)
	if len(folders) == 0 {
		t.Fatalf("%s has no release", releasesDir)
	}
	for _, folder := range folders {
		dir := filepath.Dir(folder)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			test(t, loadRelease(t, dir))
		})
	}
}

func loadRelease(t *testing.T, dir string) *releaseRecord {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "record.json"))
	requireNoError(t, err)
	record := &releaseRecord{dir: dir}
	requireNoError(t, json.Unmarshal(text, record))
	return record
}

// restore returns the URL of a new database that contains the release's dump.
func (r *releaseRecord) restore(t *testing.T) string {
	t.Helper()
	url := pgtest.URL(t)
	psql := postgresProgram(t, url, "psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file="+filepath.Join(r.dir, "dump.sql"))
	out, err := psql.CombinedOutput()
	if err != nil {
		t.Fatalf("restore the dump: %v\n%s", err, out)
	}
	return url
}

// postgresProgram prepares one of the database server's own client programs.
func postgresProgram(t *testing.T, url, name string, args ...string) *exec.Cmd {
	t.Helper()
	bin := sqlText(t, url, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`)
	return exec.CommandContext(t.Context(), filepath.Join(bin, name), append(args, "--dbname="+url)...)
}

// A releaseNode is a server on a release's channels, with their partner.
type releaseNode struct {
	*process
	t       *testing.T
	record  *releaseRecord
	partner *releasePartner
	hookURL string
	env     []string
}

// releaseFlags keep the dump's messages, ids and audit entries from expiring as it gets older.
// Maintenance runs often, so that a wrong purge would show.
func releaseFlags() []string {
	return []string{"--node=node-1", "--retention=36500d", "--remember-ids=36500d", "--audit-retention=36500d", "--maintenance=@every 1s"}
}

// newReleaseNode starts the partner. The caller starts the process.
func newReleaseNode(t *testing.T, record *releaseRecord) *releaseNode {
	t.Helper()
	partner := &releasePartner{t: t, lastID: record.LastID}
	server := httptest.NewServer(partner)
	t.Cleanup(server.Close)
	// While the partner has this port on 127.0.0.1, no other test is given it.
	hook := fmt.Sprintf("127.0.0.2:%d", server.Listener.Addr().(*net.TCPAddr).Port)
	env := []string{"PARTNER=" + server.URL, "HOOK=" + hook, "BILLING_KEY=" + releaseBillingKey, "PORTAL_PASSWORD=" + releasePortalPassword}
	return &releaseNode{t: t, record: record, partner: partner, hookURL: "http://" + hook, env: env}
}

// send makes a call, and returns the status and body of the answer.
func (n *releaseNode) send(call releaseCall) (int, []byte) {
	n.t.Helper()
	method, target, _ := strings.Cut(call.Request, " ")
	url := n.url + target
	if rest, ok := strings.CutPrefix(target, "/hook"); ok {
		url = n.hookURL + "/" + rest
	}
	body := call.Body
	if call.File != "" {
		content, err := os.ReadFile(filepath.Join(n.record.dir, call.File))
		requireNoError(n.t, err)
		body = string(content)
	}
	request, err := http.NewRequestWithContext(n.t.Context(), method, url, strings.NewReader(body))
	requireNoError(n.t, err)
	if target == "/sign-in" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else {
		request.Header.Set("Authorization", "Bearer "+cmp.Or(n.record.Tokens[call.Token], token))
	}
	if call.IdempotencyKey != "" {
		request.Header.Set("Idempotency-Key", call.IdempotencyKey)
	}
	// The transport does not follow the redirect after a sign-in.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	requireNoError(n.t, err)
	return response.StatusCode, answer
}

// must makes a request that has to succeed, and returns the body of the answer.
func (n *releaseNode) must(request, body string) []byte {
	n.t.Helper()
	status, answer := n.send(releaseCall{Request: request, Body: body})
	if status < 200 || status > 299 {
		n.t.Fatalf("%s gave %d: %s", request, status, answer)
	}
	return answer
}

// queueCounts returns the counts of every queue, by channel/queue.
func (n *releaseNode) queueCounts() map[string]counts {
	n.t.Helper()
	var list struct {
		Channels []struct {
			Name    string
			Devices []struct {
				Name  string
				Queue *queueStatus
			}
		}
	}
	requireNoError(n.t, json.Unmarshal(n.must("GET /api/v1/channels", ""), &list))
	all := map[string]counts{}
	for _, channel := range list.Channels {
		for _, device := range channel.Devices {
			if device.Queue != nil {
				all[channel.Name+"/"+device.Name] = device.Queue.Counts
			}
		}
	}
	return all
}

// awaitCounts waits until the given queues have the given counts.
func (n *releaseNode) awaitCounts(purpose string, want map[string]counts) {
	n.t.Helper()
	enginetest.Eventually(n.t, func() error {
		got := n.queueCounts()
		for queue := range want {
			if got[queue] != want[queue] {
				return fmt.Errorf("%s: %s has %+v, want %+v", purpose, queue, got[queue], want[queue])
			}
		}
		return nil
	})
}

// awaitJobs waits until no job is running.
func (n *releaseNode) awaitJobs() {
	n.t.Helper()
	enginetest.Eventually(n.t, func() error {
		jobs := string(n.must("GET /api/v1/jobs", ""))
		if strings.Contains(jobs, `"running"`) {
			return fmt.Errorf("a job still runs: %s", jobs)
		}
		return nil
	})
}

// resumePausedKeys ends the pause of each key that the queue lists as paused.
func (n *releaseNode) resumePausedKeys(queue string) {
	n.t.Helper()
	var list struct{ Keys []struct{ Key, State string } }
	requireNoError(n.t, json.Unmarshal(n.must("GET "+queueRoute(queue)+"/keys", ""), &list))
	for _, key := range list.Keys {
		if key.State == "paused" {
			n.must("POST "+queueRoute(queue)+"/keys/resume", fmt.Sprintf(`{"key": %q}`, key.Key))
		}
	}
}

// queueRoute returns the API path of channel/queue.
func queueRoute(queue string) string {
	return "/api/v1/channels/" + strings.Replace(queue, "/", "/queues/", 1)
}

// comparableAnswer decodes JSON. It keeps a message's body as text, so that every byte counts.
func comparableAnswer(request string, answer []byte) any {
	var decoded any
	if strings.Contains(request, "/body") || json.Unmarshal(answer, &decoded) != nil {
		return textOrDigest(answer)
	}
	return decoded
}

// textOrDigest returns short text as it is, and a digest of anything else.
func textOrDigest(data []byte) string {
	if len(data) <= 1000 && utf8.Valid(data) {
		return string(data)
	}
	return fmt.Sprintf("%d bytes, sha256 %x", len(data), sha256.Sum256(data))
}
