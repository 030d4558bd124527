package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

const bareChannel = "name: orders\ndevices:\n  - {name: store, type: queue}\n"

func TestAFailedStartGivesOneClearMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	stopped := pgtest.StartDedicated(t)
	stopped.Stop(t)
	good := writeChannel(t, bareChannel)
	bad := writeChannel(t, bareChannel+"  - name: f\n    type: filter\n    keep: .a ==\n")

	for name, c := range map[string]struct {
		args []string
		code int
		want string
	}{
		"bad channel": {[]string{"--channels", bad}, 1, `^\S+orders.yaml:6:11: .*keep`},
		"no channel":  {[]string{"--channels", t.TempDir()}, 1, `no channel`},
		"port in use": {[]string{"--channels", good, "--listen", taken.Addr().String()}, 1, `^sluice: cannot listen on 127.0.0.1:\d+: the port is in use.*--listen`},
		"no database": {[]string{"--channels", good, "--database-url", stopped.URL + "&password=hunter2"}, 1, `^sluice: cannot reach the database at .*is running`},
		"bad URL":     {[]string{"--channels", good, "--database-url", "postgres://u:hunter2@127.0.0.1:x/"}, 1, `^sluice: the database URL is not valid`},
		"bad flag":    {[]string{"--channels", good, "--stop-timeout", "5"}, 2, `^sluice: --stop-timeout: .*unit`},
	} {
		p := start(t, []string{"SLUICE_LISTEN=127.0.0.1:0", "SLUICE_DATA=" + t.TempDir()}, append([]string{"serve"}, c.args...)...)
		p.wantExit(c.code)
		said := p.stdout.String() + p.stderr.String()
		if !regexp.MustCompile(c.want).MatchString(said) || strings.Count(said, "\n") != 1 || strings.Contains(said, "hunter2") {
			t.Errorf("%s: sluice said %q, want one line like %s", name, said, c.want)
		}
	}
}

func TestValidateGivesEveryFinding(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := start(t, nil, "validate", writeChannel(t, bareChannel+"  - {name: a, type: filtre}\n  - {name: b, type: filter, keep: 'true', colour: red}\n"))
	p.wantExit(1)
	if said := p.stdout.String(); !regexp.MustCompile(`^\S+orders.yaml:4:21: .*filter.*\n\S+orders.yaml:5:43: .*colour.*\n$`).MatchString(said) {
		t.Errorf("validate said %q", said)
	}
	start(t, nil, "validate", filepath.Join("..", "..", "channels")).wantExit(0)
}

func TestAMissingSQSQueueMarksItsDeviceAndStopsNothing(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	local := sqstest.StartLocal(t)
	p := serve(t, fmt.Sprintf("name: orders\ndevices:\n  - {name: in, type: sqs-listen, queue: absent, endpoint: %q}\n  - {name: store, type: queue}\n", local.URL),
		"--database-url", pgtest.URL(t))
	awaitState := func(want string) {
		enginetest.Eventually(t, func() error {
			var all struct{ Channels []struct{ State string } }
			p.call(http.MethodGet, "/api/v1/channels", "", &all)
			if all.Channels[0].State != want {
				return fmt.Errorf("the channel is %s, want %s", all.Channels[0].State, want)
			}
			return nil
		})
	}
	awaitState("unhealthy")
	if status := p.call(http.MethodPost, store+"/messages", "still serving", nil); status != http.StatusCreated {
		t.Errorf("enqueueing gave %d", status)
	}
	p.await(counts{Processed: 1})

	made, err := local.Client.CreateQueue(t.Context(), &sqs.CreateQueueInput{QueueName: new("absent")})
	if err != nil {
		t.Fatal(err)
	}
	local.Send(t, *made.QueueUrl, "", "at last")
	p.await(counts{Processed: 2})
	awaitState("running")
	if warnings := regexp.MustCompile(`level=WARN.*`).FindAllString(p.stderr.String(), -1); len(warnings) != 1 || !strings.Contains(warnings[0], "absent") {
		t.Errorf("the warnings are %q, want one that names the queue", warnings)
	}
}

func TestThePrivateDatabaseIsKeptOverCrashesAndStoppedAtTheEnd(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	data := dataFolder(t)
	pidFile := func() string {
		found, _ := filepath.Glob(filepath.Join(data, "*", "*", "postmaster.pid"))
		return strings.Join(found, "")
	}
	p := serve(t, bareChannel, "--data", data)
	p.call(http.MethodPost, store+"/pause", "", nil)
	p.call(http.MethodPost, store+"/messages", "kept", nil)
	p.kill()

	p = serve(t, bareChannel, "--data", data)
	text, err := os.ReadFile(pidFile())
	if err != nil {
		t.Fatal(err)
	}
	pid, _ := strconv.Atoi(strings.Fields(string(text))[0])
	if postgres, err := os.FindProcess(pid); err != nil || postgres.Signal(syscall.SIGQUIT) != nil {
		t.Fatalf("cannot crash the private PostgreSQL %d", pid)
	}
	p.awaitLog("starting it again")
	p.await(counts{Queued: 1})
	if !p.status().Paused {
		t.Error("the pause was lost")
	}
	p.signal(syscall.SIGINT)
	p.wantExit(0)
	if pidFile() != "" {
		t.Error("the private PostgreSQL was not stopped")
	}
}

func TestTheDemoShowsEveryStateAndIgnoresTheMachinesAWS(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the demo followed the machine's settings to %s", r.URL)
	}))
	defer elsewhere.Close()
	p := start(t, []string{"AWS_PROFILE=absent", "AWS_ENDPOINT_URL=" + elsewhere.URL, "SQS_ENDPOINT=" + elsewhere.URL, "ERP_URL=" + elsewhere.URL},
		"demo", "--listen", "127.0.0.1:0", "--data", dataFolder(t)).awaitURL()
	enginetest.Eventually(t, func() error {
		var found struct {
			Messages []struct{ Channel, State string }
		}
		p.call(http.MethodGet, "/api/v1/search?q=101", "", &found)
		if c := p.status().Counts; c.Processed == 0 || c.Filtered == 0 || c.Errored == 0 || !strings.Contains(fmt.Sprint(found), "{shipments processed}") {
			return fmt.Errorf("the counts are %+v, and order 101 is %v", c, found)
		}
		return nil
	})

	jar, _ := cookiejar.New(nil) // it cannot fail without options
	response, err := (&http.Client{Jar: jar}).Get(regexp.MustCompile(`http://\S+`).FindString(p.stdout.String()))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || !strings.Contains(string(page), `href="/channels/orders"`) {
		t.Errorf("the link led to %s: %.300s", response.Status, page)
	}
	p.signal(syscall.SIGINT)
	p.wantExit(0)
}

func TestLocalSQSServesTheQueuesThatItIsGiven(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	local := start(t, nil, "local-sqs", "--listen", "127.0.0.1:0", "--queue", "relay.fifo").awaitURL()
	p := start(t, nil, "serve", "--listen", "127.0.0.1:0", "--database-url", pgtest.URL(t), "--channels", writeChannel(t, fmt.Sprintf(`
name: orders
devices:
  - {name: in, type: sqs-listen, queue: relay.fifo, endpoint: %[1]q}
  - {name: store, type: queue}
  - {name: count, type: transform, jq: . + 1}
  - {name: enough, type: filter, keep: . < 3}
  - {name: out, type: sqs-send, queue: relay.fifo, endpoint: %[1]q}
`, local.url))).awaitURL()
	p.call(http.MethodPost, store+"/messages", "0", nil)
	p.await(counts{Processed: 2, Filtered: 1})
	local.signal(syscall.SIGTERM)
	local.wantExit(0)
}

func TestAnUnresponsiveDatabaseBlocksNeitherTheAPINorAStop(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	proxy := enginetest.NewProxy(t, pgtest.URL(t))
	p := serve(t, bareChannel, "--database-url", proxy.URL, "--stop-timeout", "1s")
	p.await(counts{})
	proxy.Silence()
	if status := p.call(http.MethodGet, store, "", nil); status != http.StatusServiceUnavailable {
		t.Errorf("the API gave %d", status)
	}
	p.signal(syscall.SIGTERM)
	p.wantExit(0)
}
