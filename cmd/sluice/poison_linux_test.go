package main

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

const (
	ordinaryOrder     = `{"price":2,"qty":3,"n":1,"slots":[]}`
	poisonOrder       = `{"price":"19.99","qty":400638133,"n":500000000,"slots":[]}`
	memoryLimitReason = "needed more than its limit of 512MB of memory"
)

func TestAPoisonMessageIsErroredWithoutACrash(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queue = "name: store, type: queue"
	for name, c := range map[string]struct {
		devices []string
		device  string
	}{
		"a repeated string":  {[]string{queue, "name: d, type: transform, jq: '.total = .price * .qty'"}, "d"},
		"a huge index":       {[]string{queue + ", mode: batch", "name: d, type: transform, jq: '.slots[.n] = 1'"}, "d"},
		"a script":           {[]string{queue, `name: d, type: script, source: 'msg.body.pad = "1".padStart(msg.body.n * 4, "é")'`}, "d"},
		"a script's stack":   {[]string{queue, `name: d, type: script, source: 'const a = []; if (msg.body.n > 1) a.push(a); a.flat(Infinity)'`}, "d"},
		"a field":            {[]string{queue + ", fields: {total: '.price * .qty'}"}, "store"},
		"order_by":           {[]string{queue + ", order_by: '.price * .qty'"}, "store"},
		"ahead of the queue": {[]string{"name: in, type: timer, cron: '@yearly'", "name: d, type: filter, keep: '.price * .qty > 0'", queue}, "d"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := serveCapped(t, nil, writeChannel(t, ordersWith(c.devices...)), pgtest.URL(t), "--max-jq-time", "1m")
			p.importAll(3, true, func(i int) string { return []string{ordinaryOrder, poisonOrder, ordinaryOrder}[i] })
			p.await(counts{Processed: 2, Errored: 1})
			if m := p.stored("2"); m.State != "errored" || m.Device != c.device || !strings.Contains(m.Reason, memoryLimitReason) {
				t.Errorf("the poison message is %+v", m)
			}
		})
	}
}

func TestAMessageIsErroredWhenManyResultsAddUpToTooMuch(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const many = `{"s":"/","n":60000000}`
	for name, c := range map[string]struct{ device, body, reason string }{
		"placeholders": {"type: transform, template: '" + strings.Repeat("{{ .s * .n }}", 12) + "'", many, "results above 128MB"},
		"metadata":     {"type: transform, meta: {a: .s * .n, b: .s * .n}", many, "metadata above the limit of 64MB"},
		"escapes":      {"type: transform, meta: {a: .s * .n}", `{"s":"\u0001","n":60000000}`, "metadata above the limit of 64MB"},
		"a URL":        {"type: http-send, url: 'http://127.0.0.1:1/?q={{ .s * .n }}'", many, "longer than the limit of 1MB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := serveCapped(t, nil, writeChannel(t, ordersWith("name: store, type: queue", "name: d, "+c.device)), pgtest.URL(t), "--max-jq-time", "1m")
			id := p.post(store+"/messages", c.body)
			p.awaitQueue("store", counts{Errored: 1})
			if m := p.stored(id); !strings.Contains(m.Reason, c.reason) {
				t.Errorf("the message is %+v", m)
			}
		})
	}
}

func TestAPoisonMessageInASynchronousQueueGoesBackToItsSender(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	channel := ordersWith("name: store, type: queue, mode: synchronous", "name: d, type: transform, jq: '.total = .price * .qty'")
	p := serveCapped(t, nil, writeChannel(t, channel), pgtest.URL(t))
	var answer struct{ Detail string }
	if status := p.call(http.MethodPost, store+"/messages", poisonOrder, &answer); status < http.StatusBadRequest || !strings.Contains(answer.Detail, memoryLimitReason) {
		t.Errorf("the sender gets %d %s", status, answer.Detail)
	}
	p.post(store+"/messages", ordinaryOrder)
	p.await(counts{Processed: 1})
}

func TestKillingAWorkerOrItsNodeErrorsNoMessage(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	url := pgtest.URL(t)
	dir := writeChannel(t, ordersWith("name: store, type: queue, concurrency: 4", "name: d, type: script, source: 'for (let i = 0; i < 200000; i++);'"))
	p := serveCapped(t, nil, dir, url)
	p.post(store+"/pause", "")
	p.importAll(60, false, func(int) string { return "{}" })
	p.post(store+"/resume", "")
	awaitWorkers := func() (workers []int) {
		enginetest.Eventually(t, func() error {
			workers = p.run.Children()
			if len(workers) == 0 {
				return fmt.Errorf("the node has no worker")
			}
			return nil
		})
		return workers
	}
	for _, worker := range awaitWorkers() {
		_ = syscall.Kill(worker, syscall.SIGKILL) // it may have ended
	}
	awaitWorkers()
	p.kill()
	serveCapped(t, nil, dir, url).awaitQueue("store", counts{Processed: 60})
}

func TestScriptsDoNotTimeOutUnderLoad(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	// All of them together take many times the limit, and the device's time-out.
	script := "name: d, type: script, timeout: 500ms, source: 'for (let i = 0; i < 200000; i++);'"
	p := serveCapped(t, nil, writeChannel(t, ordersWith("name: store, type: queue, concurrency: 256", script)), pgtest.URL(t), "--max-jq-time", "500ms")
	p.post(store+"/pause", "")
	p.importAll(256, false, func(int) string { return "{}" })
	p.post(store+"/resume", "")
	p.awaitQueue("store", counts{Processed: 256})
}
