package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

var fullPartners = flag.Bool("partners.full", false, "run the failing partners at full size: outages of a minute, 5,000 messages and 20 bad ones in a row")

// hangs is the status of a partner that takes each request and does not answer.
const hangs = -1

// A partnerCase is one channel with default settings, and its partner.
type partnerCase struct {
	name, queue    string
	keys, messages int
	// status is the answer to everything in the outage, or to the bad messages if there are any.
	status int
	bad    []int
	outage time.Duration

	mu sync.Mutex
	// began is the time of the first request, and requests counts those in the outage.
	began    time.Time
	requests int
	// failed has the messages that the outage has affected and that have not passed since. arrived is in the order of first arrival.
	failed  map[int]bool
	arrived []int
	known   map[int]bool
}

func partnerCases() (cases []*partnerCase) {
	outage := 5 * time.Second
	backlog := 60
	badRun := 3
	if *fullPartners {
		outage = time.Minute
		backlog = 5000
		badRun = 20
	}
	for _, mode := range []*partnerCase{
		{name: "strict", queue: "mode: regular", keys: 1},
		{name: "lanes", queue: "concurrency: 8, order_by: .key", keys: 8},
		{name: "batch", queue: "mode: batch", keys: 1},
	} {
		for _, status := range []int{500, 502, 401, 403, 404, hangs} {
			for _, messages := range []int{2, backlog} {
				name := fmt.Sprintf("%s-%s-with-%d", mode.name, strings.Replace(strconv.Itoa(status), "-1", "hang", 1), messages)
				cases = append(cases, &partnerCase{name: name, queue: mode.queue, keys: mode.keys, messages: messages, status: status, outage: outage})
			}
		}
		for _, status := range []int{500, 404} {
			for _, run := range []int{1, badRun} {
				c := &partnerCase{name: fmt.Sprintf("%s-%d-for-%d", mode.name, status, run), queue: mode.queue, keys: mode.keys, messages: 60, status: status}
				for n := range run {
					c.bad = append(c.bad, 10+n)
				}
				cases = append(cases, c)
			}
		}
	}
	return cases
}

func (c *partnerCase) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var message struct{ N int }
	if err := json.NewDecoder(r.Body).Decode(&message); err != nil {
		panic(http.ErrAbortHandler)
	}
	status, outageLeft := c.answer(message.N)
	if status != hangs {
		w.WriteHeader(status)
		return
	}
	select {
	case <-time.After(outageLeft):
	case <-r.Context().Done():
	}
	panic(http.ErrAbortHandler)
}

func (c *partnerCase) answer(n int) (status int, outageLeft time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.began.IsZero() {
		c.began = time.Now()
		c.failed = map[int]bool{}
		c.known = map[int]bool{}
	}
	outageLeft = c.outage - time.Since(c.began)
	status = http.StatusOK
	switch {
	case slices.Contains(c.bad, n):
		return c.status, 0
	case outageLeft > 0:
		status = c.status
		c.failed[n] = true
		c.requests++
	case !*fullPartners && c.failed[n-c.keys] && c.status != hangs:
		// An outage that ends between two probes errors a message. The short run must not depend on that chance.
		status = c.status
		c.failed[n] = true
	default:
		delete(c.failed, n)
	}
	if (status == http.StatusOK || status == hangs) && !c.known[n] {
		c.known[n] = true
		c.arrived = append(c.arrived, n)
	}
	return status, outageLeft
}

func TestAFailingPartnerErrorsOnlyTheMessagesThatAreBad(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	cases := partnerCases()
	channels := t.TempDir()
	mux := http.NewServeMux()
	partner := httptest.NewServer(mux)
	t.Cleanup(partner.Close)
	for _, c := range cases {
		mux.Handle("/"+c.name, c)
		text := fmt.Sprintf("name: %s\ndevices:\n- {name: store, type: queue, %s, external_access: {token: %s}}\n- {name: out, type: http-send, url: %q}\n",
			c.name, c.queue, token+"-feed", partner.URL+"/"+c.name)
		if err := os.WriteFile(filepath.Join(channels, c.name+".yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := serveCapped(t, nil, channels, pgtest.URL(t))
	for _, c := range cases {
		c.feed(p)
	}

	wasUnhealthy := map[*partnerCase]bool{}
	deadline := time.Now().Add(10 * time.Minute)
	for len(cases) > 0 {
		if time.Now().After(deadline) {
			t.Fatalf("%d cases have not ended, among them %s", len(cases), cases[0].name)
		}
		cases = slices.DeleteFunc(cases, func(c *partnerCase) bool {
			var channel struct {
				Devices []struct{ Healthy bool }
			}
			var queue queueStatus
			p.call(http.MethodGet, "/api/v1/channels/"+c.name, "", &channel)
			p.call(http.MethodGet, "/api/v1/channels/"+c.name+"/queues/store", "", &queue)
			wasUnhealthy[c] = wasUnhealthy[c] || !channel.Devices[1].Healthy
			if queue.Counts.Queued > 0 {
				return false
			}
			c.check(t, queue.Counts, wasUnhealthy[c])
			return true
		})
		time.Sleep(time.Second)
	}
}

// feed stores all the messages of a case, 500 to a commit.
func (c *partnerCase) feed(p *process) {
	for from := 0; from < c.messages; from += 500 {
		var batch strings.Builder
		for n := from; n < min(from+500, c.messages); n++ {
			body := fmt.Sprintf(`{"n":%d,"key":%d}`, n, n%c.keys)
			fmt.Fprintf(&batch, `{"id":"%s-%d","size":%d}`+"\n%s", c.name, n, len(body), body)
		}
		request, err := http.NewRequestWithContext(p.t.Context(), http.MethodPost,
			p.url+"/api/v1/channels/"+c.name+"/queues/store/remote", strings.NewReader(batch.String()))
		if err != nil {
			p.t.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+token+"-feed")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			p.t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			p.t.Fatalf("%s: storing gave %s", c.name, response.Status)
		}
	}
}

func (c *partnerCase) check(t *testing.T, got counts, wasUnhealthy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.Logf("%s: ended after %s, with %d requests in the outage", c.name, time.Since(c.began).Round(time.Second), c.requests)
	if want := (counts{Processed: c.messages - len(c.bad), Errored: len(c.bad)}); got != want || len(c.arrived) != want.Processed {
		t.Errorf("%s: %d arrived, and the counts are %+v, want %+v", c.name, len(c.arrived), got, want)
	}
	newest := map[int]int{}
	for _, n := range c.arrived {
		if n < newest[n%c.keys] {
			t.Errorf("%s: message %d arrived after %d", c.name, n, newest[n%c.keys])
		}
		newest[n%c.keys] = n
	}
	// A short hang ends before the time-out, and a loaded machine may not look during a short outage.
	if *fullPartners && c.outage > 0 && !wasUnhealthy {
		t.Errorf("%s: the device was never unhealthy", c.name)
	}
	if limit := 20 * int(c.outage.Seconds()); c.keys == 1 && c.requests > limit {
		t.Errorf("%s: the partner got %d requests in its outage, above %d", c.name, c.requests, limit)
	}
}
