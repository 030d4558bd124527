package config_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

const orders = `name: orders
description: |
  Café
  orders.
devices:
  - {name: inbound, type: listen, queue: orders, address: here}
  - name: early
    type: shape
    jq: '{id: .order_id}'
  - name: store
    type: queue
    batch: {max_count: 5}
    cache: ${CACHE:-0}
    fields: {order.id: .id}
  - &send
    name: erp
    type: send
    url: https://erp.example.com/orders/{{ .id }}
    retry: {attempts: 5}
    timeout: 2s
  - <<: [{method: PUT, timeout: 3s}, *send]
    name: archive
    retry: {}
`

func TestParse(t *testing.T) {
	channel := parse(t, nil, orders)
	if channel.Name != "orders" || channel.File != "c.yaml" || len(channel.Devices) != 5 || channel.Redactor != nil {
		t.Fatalf("got %+v", channel)
	}
	inbound, early, store, erp, archive := channel.Devices[0], channel.Devices[1], channel.Devices[2], channel.Devices[3], channel.Devices[4]
	queue := config.DefaultQueue()
	queue.Batch.MaxCount, queue.Cache, queue.Fields = 5, 0, store.Queue.Fields
	for name, pair := range map[string][2]any{
		"source":          {inbound.Config, &listenConfig{endpoint: endpoint{"here"}, Queue: "orders"}},
		"source's role":   {inbound.Kind.Role, devices.RoleSource},
		"source's policy": {inbound.Policy, config.Policy{}},
		"default policy":  {early.Policy, config.Policy{Timeout: 30 * time.Second}},
		"queue":           {store, config.Device{Name: "store", Type: "queue", Queue: &queue}},
		"field":           {store.Queue.Fields["order.id"].String(), ".id"},
		"policy":          {erp.Policy, config.Policy{Retry: &config.Retry{Attempts: 5, Initial: time.Second, Max: time.Minute}, Timeout: 2 * time.Second}},
		"merged policy":   {archive.Policy, config.Policy{Retry: &config.Retry{Attempts: 3, Initial: time.Second, Max: time.Minute}, Timeout: 3 * time.Second}},
		"merged name":     {archive.Name, "archive"},
		"default method":  {erp.Config.(*sendConfig).Method, "POST"},
		"merged method":   {archive.Config.(*sendConfig).Method, "PUT"},
		"merged url":      {archive.Config.(*sendConfig).URL.Literals(), []string{"https://erp.example.com/orders/", ""}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: got %+v, want %+v", name, pair[0], pair[1])
		}
	}
}

func TestEncodingDoesNotChangeAChannel(t *testing.T) {
	for encoding, file := range encodings(orders) {
		if got := parse(t, nil, file); got.Name != "orders" || got.Description != "Café\norders.\n" {
			t.Errorf("%s: got %q, %q", encoding, got.Name, got.Description)
		}
	}
}

func TestAChannelMayBeginWithItsQueue(t *testing.T) {
	channel := parse(t, nil, "---\nname: fed\ndevices: [{name: store, type: queue}]\n---\n")
	if got := *channel.Devices[0].Queue; !reflect.DeepEqual(got, config.DefaultQueue()) {
		t.Errorf("got %+v, want the defaults", got)
	}
}

func TestDecode(t *testing.T) {
	env := map[string]string{"N": "12", "YES": "true", "EMPTY": ""}
	for settings, change := range map[string]func(*mixedConfig){
		"":                               func(*mixedConfig) {},
		"text:\ncount: ~\nproxy: null":   func(*mixedConfig) {},
		"text: ${EMPTY}\ncount: ${U:-}":  func(*mixedConfig) {},
		"maybe: ${EMPTY}":                func(*mixedConfig) {},
		`text: ""`:                       func(c *mixedConfig) { c.Text = "" },
		"text: 1.10":                     func(c *mixedConfig) { c.Text = "1.10" },
		"text: 007":                      func(c *mixedConfig) { c.Text = "007" },
		"text: True":                     func(c *mixedConfig) { c.Text = "True" },
		"text: 2024-01-02":               func(c *mixedConfig) { c.Text = "2024-01-02" },
		`text: "null"`:                   func(c *mixedConfig) { c.Text = "null" },
		"text: !!str 5":                  func(c *mixedConfig) { c.Text = "5" },
		"count: ${N}\nflag: ${YES}":      func(c *mixedConfig) { c.Count, c.Flag = 12, true },
		"count: 010\nport: 65535":        func(c *mixedConfig) { c.Count, c.Port = 10, 65535 },
		"maybe: false\nratio: 0.5":       func(c *mixedConfig) { c.Maybe, c.Ratio = new(false), 0.5 },
		"wait: 1d\nsize: ${U:-5MB}":      func(c *mixedConfig) { c.Wait, c.Size = 24*time.Hour, 5*devices.MB },
		"states: [filtered]":             func(c *mixedConfig) { c.States = []string{"filtered"} },
		"labels: {'${N}': '', 2: 1.0}":   func(c *mixedConfig) { c.Labels = map[string]string{"${N}": "", "2": "1.0"} },
		"text: &t x\nlabels: {same: *t}": func(c *mixedConfig) { c.Text, c.Labels = "x", map[string]string{"same": "x"} },
	} {
		want := mixedDefaults()
		change(&want)
		if got := decode[mixedConfig](t, mixedKind(), env, settings); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, want %+v", settings, got, want)
		}
	}
}

func TestDecodeLeavesTheKindsDefaultsAlone(t *testing.T) {
	kind := mixedKind()
	if got := decode[mixedConfig](t, kind, nil, "labels: {b: 2}\nproxy: {address: other}"); got.Proxy.Address != "other" {
		t.Errorf("got proxy %+v", got.Proxy)
	}
	if got := decode[mixedConfig](t, kind, nil, ""); !reflect.DeepEqual(got, mixedDefaults()) {
		t.Errorf("the defaults became %+v", got)
	}
}

func TestListItemsGetTheirDefaults(t *testing.T) {
	routes := decode[mixedConfig](t, mixedKind(), nil, "routes: [{when: true}, {when: .a, weight: 3}]").Routes
	if len(routes) != 2 || routes[0].Weight != 1 || routes[1].Weight != 3 || routes[0].When.String() != "true" {
		t.Errorf("got %+v", routes)
	}
}

func TestEmptyOptionalJQAndTemplatesStayNil(t *testing.T) {
	for _, empty := range []string{"", "null", `""`, "${U:-}"} {
		if got := decode[shapeConfig](t, shapeKind(), nil, "jq: .\ntemplate: "+empty); got.Template != nil {
			t.Errorf("template: %s gave %q", empty, got.Template)
		}
		if got := decode[shapeConfig](t, shapeKind(), nil, "template: x\njq: "+empty); got.JQ != nil {
			t.Errorf("jq: %s gave %q", empty, got.JQ)
		}
	}
	header := decode[sendConfig](t, sendKind(), nil, "url: http://a\nheaders: {X-Empty: ''}").Headers["X-Empty"]
	if header == nil || header.String() != "" {
		t.Errorf("an empty header gave %v, want an empty template", header)
	}
}

func TestLimitsReachTheJQ(t *testing.T) {
	loader := config.Loader{Limits: query.Limits{Depth: 2}}
	decoded, findings := loader.Decode(shapeKind(), "jq: length")
	if findings != nil {
		t.Fatal(findings)
	}
	_, _, err := decoded.(*shapeConfig).JQ.Eval(t.Context(), devices.NewMessage([]byte("[[[1]]]")))
	if err == nil || !strings.Contains(err.Error(), "limit of 2") {
		t.Errorf("got %v", err)
	}
}
