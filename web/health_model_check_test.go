package web

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

// awaitRest runs the model, and waits until the real channel has made the same calls and stored their results.
func (d *healthDriver) awaitRest(c *modelChannel) {
	c.run()
	answers := c.results[devices.Passed] + c.results[devices.Failed] + c.results[devices.Cancelled]
	want := record.Counts{Processed: int64(len(c.inState(record.Processed))), Returned: c.results[devices.Failed]}
	if !c.synchronous {
		want.Queued = int64(len(c.inState(record.Queued)))
		want.Errored = int64(len(c.inState(record.Errored)))
		want.Shelved = int64(len(c.inState(record.Shelved)))
		want.Returned = 0
	}
	enginetest.Eventually(d.t, func() (err error) {
		c.device.set(func() {
			if c.device.answers != answers || c.device.hanging != len(c.inFlight()) {
				err = fmt.Errorf("%s has answered %d calls and has %d more, want %d and %d",
					c.name, c.device.answers, c.device.hanging, answers, len(c.inFlight()))
			}
		})
		return err
	})
	if len(c.inFlight()) == 0 {
		c.callers.Wait()
	}
	enginetest.AwaitCounts(d.t, d.nodes[0].MustQueue(d.t, c.name, "store"), want)
	// A cancel changes no count, so wait until it is stored.
	for _, m := range c.where(func(m *healthMessage) bool { return m.state == record.Queued && m.failed && !m.due }) {
		enginetest.Eventually(d.t, func() error {
			stored, err := d.nodes[0].Message(d.t.Context(), m.id)
			if err == nil && time.Until(stored.DueAt) < time.Minute {
				err = fmt.Errorf("message %s waits for no retry", m.id)
			}
			return err
		})
	}
}

func (d *healthDriver) get(node int, path string) string {
	w := d.servers[node].do("GET "+path, nil, headers{"Authorization": "Bearer " + testToken})
	if w.Code != 200 {
		d.t.Fatalf("%s answers %d: %s", path, w.Code, w.Body)
	}
	return w.Body.String()
}

// check waits until both nodes show what the model says. A hang, and what the other node has seen, take a few seconds to show.
func (d *healthDriver) check() {
	d.log = append(d.log, "check")
	enginetest.Eventually(d.t, func() error {
		err := d.compare()
		if err != nil {
			time.Sleep(400 * time.Millisecond) // a comparison is costly
		}
		return err
	})
}

func (d *healthDriver) compare() error {
	var shown [2]apitype.ChannelList
	for node, server := range d.servers {
		shown[node] = decode[apitype.ChannelList](d.t, server.do("GET "+route.APIRoot+"/channels", nil, headers{"Authorization": "Bearer " + testToken}))
		for i, c := range d.channels {
			if err := compareAPI(c, shown[node].Channels[i]); err != nil {
				return fmt.Errorf("%s on node %d: %w", c.name, node, err)
			}
		}
	}
	for node := range d.servers {
		pages := map[string]string{"/": d.get(node, "/"), "/flow": d.get(node, "/flow"), metricsPath: d.get(node, metricsPath)}
		for i, c := range d.channels {
			// The first node's answer stands in where the model allows two.
			first := shown[0].Channels[i]
			err := errors.Join(d.comparePages(node, c, first, pages), d.compareReasons(node, c))
			if fault, other := first.Devices[1].Fault, shown[node].Channels[i].Devices[1].Fault; fmt.Sprint(fault) != fmt.Sprint(other) {
				err = fmt.Errorf("the fault is %v, but %v on the first node", other, fault)
			}
			if err != nil {
				return fmt.Errorf("%s on node %d: %w", c.name, node, err)
			}
		}
	}
	return nil
}

func compareAPI(c *modelChannel, shown apitype.Channel) error {
	queue, partner := shown.Devices[0].Queue, shown.Devices[1]
	unhealthy, known := c.unhealthy()
	if !known {
		unhealthy = !partner.Healthy
	}
	var blocks []inspect.CauseKind
	has := map[inspect.CauseKind]bool{}
	for _, cause := range queue.Causes {
		has[cause.Kind] = true
		// The limit on retries follows from an outage, and is not in the model.
		isLimit := strings.Contains(cause.Text, "retries are limited") && len(blocks) > 0
		if cause.Kind.BlocksQueue() && !isLimit {
			blocks = append(blocks, cause.Kind)
		}
	}
	verdict := c.verdict(unhealthy)
	errored := len(c.inState(record.Errored)) > 0
	got := fmt.Sprint(shown.Verdict, queue.Verdict, slices.Compact(blocks), !partner.Healthy, has[inspect.OpenAlert], has[inspect.OpenErrors],
		shown.Issues != nil, queue.WaitingReason != "")
	want := fmt.Sprint(verdict, verdict, c.blocks(), unhealthy, unhealthy, errored, verdict != inspect.VerdictRunning || errored, c.blocks() != nil)
	if got != want {
		return fmt.Errorf("the API shows %s, want %s; the causes are %+v", got, want, shown.Causes)
	}
	for _, outcome := range []devices.Outcome{devices.Passed, devices.Failed, devices.Cancelled} {
		if partner.Outcomes[outcome] != c.results[outcome] {
			return fmt.Errorf("the outcomes are %v, want %v", partner.Outcomes, c.results)
		}
	}
	if retrying := c.retrying(); len(retrying) > 0 && !c.paused && !c.stopped && queue.BlockedBy != retrying[0].id {
		return fmt.Errorf("the queue is blocked by %q, want %s", queue.BlockedBy, retrying[0].id)
	}
	return nil
}

// comparePages checks the pages and the metrics. shown is an answer of the API that agrees with the model.
func (d *healthDriver) comparePages(node int, c *modelChannel, shown apitype.Channel, pages map[string]string) error {
	channelPath, queuePage := "/channels/"+c.name, queuePath(c.name, "store")
	pages[channelPath] = d.get(node, channelPath)
	pages[queuePage] = d.get(node, queuePage)
	var failures []error
	expect := func(path string, want bool, pattern string) {
		if regexp.MustCompile(pattern).MatchString(pages[path]) != want {
			failures = append(failures, fmt.Errorf("whether %s has %s is not %t", path, pattern, want))
		}
	}
	running := shown.Verdict == inspect.VerdictRunning
	attention := shown.Issues != nil
	badge := fmt.Sprintf(`<span class="badge %s">`, shown.Verdict)
	expect("/", attention, c.name+`</a></h2>\s*`+badge)
	expect("/", !attention, `<tr id="channel-`+c.name)
	if attention {
		expect("/", false, "Nothing needs attention")
	}
	expect("/flow", !running, fmt.Sprintf(`<b>%s</b></a> is %s`, c.name, shown.Verdict))
	expect("/flow", !attention, `class="holds running" href="`+queuePage)
	expect("/flow", !running, fmt.Sprintf(`class="holds (stopped|unhealthy|paused|stuck)" href="%s`, queuePage))
	expect(channelPath, true, `</h1>\s*`+badge)
	expect(queuePage, !running, `</h1>\s*<span class="badge`)
	expect(queuePage, c.blocks() != nil, `id="waiting"`)
	if !running {
		expect(queuePage, true, badge)
	}
	if retrying := c.retrying(); len(retrying) > 0 && !c.paused && !c.stopped {
		expect(queuePage, true, fmt.Sprintf(`(?s)/messages/%s/retry.*/messages/%[1]s/skip`, retrying[0].id))
	}
	expect(metricsPath, attention, fmt.Sprintf(`channel_needs_attention\{channel="%s"\} 1`, c.name))
	expect(metricsPath, c.blocks() != nil, fmt.Sprintf(`queue_stuck\{channel="%s",queue="store"\} 1`, c.name))
	expect(metricsPath, shown.Devices[1].Healthy, fmt.Sprintf(`device_healthy\{channel="%s",device="partner"\} 1`, c.name))
	return errors.Join(failures...)
}

// compareReasons checks why each queued message waits.
func (d *healthDriver) compareReasons(node int, c *modelChannel) error {
	if c.synchronous {
		return nil
	}
	for _, m := range c.inState(record.Queued) {
		stored, err := d.nodes[node].Message(d.t.Context(), m.id)
		d.must(err)
		for words, want := range c.reasons(m) {
			if strings.Contains(stored.WaitingReason, words) != want {
				return fmt.Errorf("whether the reason of message %s has %q is not %t: %s", m.id, words, want, stored.WaitingReason)
			}
		}
	}
	return nil
}
