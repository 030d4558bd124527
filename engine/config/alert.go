package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/mail"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

// A Condition is what an alert watches.
type Condition string

// The conditions.
const (
	Depth            Condition = "depth"
	OldestWaiting    Condition = "oldest_waiting"
	OpenErrors       Condition = "open_errors"
	ErrorRate        Condition = "error_rate"
	NothingReceived  Condition = "nothing_received"
	NothingProcessed Condition = "nothing_processed"
	UnhealthyDevice  Condition = "unhealthy_device"
)

// IsSilence reports whether the condition is that something has not happened.
func (c Condition) IsSilence() bool { return c == NothingReceived || c == NothingProcessed }

// An Alert is one rule on when a queue needs an operator.
type Alert struct {
	When       Condition     `yaml:"when" required:"true" enum:"depth,oldest_waiting,open_errors,error_rate,nothing_received,nothing_processed,unhealthy_device" doc:"What to watch."`
	Name       string        `yaml:"name" doc:"Tells apart two alerts with the same condition. The default is the condition."`
	Above      string        `yaml:"above" doc:"The limit: a count, a duration or a percentage, as the condition needs."`
	Over       time.Duration `yaml:"over" positive:"true" doc:"The time over which error_rate is taken, from 1m to 1h. The default is 5m."`
	For        time.Duration `yaml:"for" doc:"How long the condition must hold before the alert opens."`
	ClearAfter time.Duration `yaml:"clear_after" doc:"How long the condition must be gone before the alert clears."`
	Window     *Window       `yaml:"window" doc:"When the alert applies. Without one it always does."`
}

// SetDefaults implements [Defaulter].
func (a *Alert) SetDefaults() { a.ClearAfter = time.Minute }

// Title returns the alert's name within its queue.
func (a Alert) Title() string { return cmp.Or(a.Name, string(a.When)) }

// Span returns the time over which an error rate is taken.
func (a Alert) Span() time.Duration { return cmp.Or(a.Over, 5*time.Minute) }

// Limit returns Above in messages, seconds or percent. It cannot fail for an alert from a checked channel.
func (a Alert) Limit() (float64, error) {
	above := strings.TrimSpace(a.Above)
	switch a.When {
	case Depth, OpenErrors:
		if above == "" && a.When == OpenErrors {
			return 0, nil
		}
		n, err := strconv.ParseUint(above, 10, 63)
		if err != nil {
			return 0, fmt.Errorf("%s needs a number of messages, as in above: 1000", a.When)
		}
		return float64(n), nil
	case OldestWaiting:
		age, err := units.ParseDuration(above)
		if err != nil || age <= 0 {
			return 0, errors.New("oldest_waiting needs a duration longer than 0, as in above: 10m")
		}
		return age.Seconds(), nil
	case ErrorRate:
		digits, marked := strings.CutSuffix(above, "%")
		if percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64); err == nil && marked && 0 <= percent && percent < 100 {
			return percent, nil
		}
		return 0, errors.New("error_rate needs a percentage below 100, as in above: 5%")
	}
	if above != "" && a.When != "" {
		return 0, fmt.Errorf("%s has no limit; give its time as in for: 10m", a.When)
	}
	return 0, nil
}

// Validate implements [devices.Validator].
func (a Alert) Validate() (problems []devices.Problem) {
	if a.Name != "" {
		problems = checkName(a.Name, "-_", "name")
	}
	if _, err := a.Limit(); err != nil {
		problems = append(problems, require(false, err.Error(), "above")...)
	}
	return slices.Concat(problems,
		require(!a.When.IsSilence() || a.For > 0 || a.Above != "", fmt.Sprintf("%s needs a time, as in for: 1h", a.When), "for"),
		require(a.Over == 0 || a.When == ErrorRate || a.When == "", "only error_rate is taken over a time; leave it out, or use for", "over"),
		require(time.Minute <= a.Span() && a.Span() <= time.Hour, "must be from 1m to 1h", "over"),
	)
}

// A Destination is one place to which notices go. Exactly one field is set.
type Destination struct {
	Webhook devices.Secret `yaml:"webhook" doc:"A URL to post each notice to, as JSON."`
	Slack   devices.Secret `yaml:"slack" doc:"The URL of an incoming webhook that takes Slack's format."`
	Email   string         `yaml:"email" doc:"One address to write to, through the server's --smtp-server."`
	Queue   string         `yaml:"queue" doc:"A queue to store each notice in, as channel/queue."`
}

// URL returns the address of a webhook of either format, or "".
func (d Destination) URL() string { return strings.TrimSpace(string(cmp.Or(d.Webhook, d.Slack))) }

// Validate implements [devices.Validator]. It never quotes a URL.
func (d Destination) Validate() []devices.Problem {
	switch d {
	case Destination{}:
	case Destination{Webhook: d.Webhook}:
		return checkWebhook(d.URL(), "webhook")
	case Destination{Slack: d.Slack}:
		return checkWebhook(d.URL(), "slack")
	case Destination{Email: d.Email}:
		_, err := mail.ParseAddress(d.Email)
		return require(err == nil, "write one address, such as ops@example.com", "email")
	case Destination{Queue: d.Queue}:
		return require(Route{To: d.Queue}.Validate() == nil, "write the names of a channel and of its queue, as in ops/alerts", "queue")
	}
	return require(false, "give exactly one of webhook, slack, email and queue; each destination is an item of its own")
}

func checkWebhook(address, key string) []devices.Problem {
	u, err := url.Parse(address)
	return require(err == nil && among(u.Scheme, "http https") && u.Hostname() != "", "write a whole URL that starts with https:// or http://", key)
}

// AlertsInForce returns the queue's alerts, or the default if its file has no such key. An empty list turns that off.
func (q Queue) AlertsInForce() []Alert {
	if q.Alerts != nil {
		return q.Alerts
	}
	usual := Alert{When: UnhealthyDevice, For: 5 * time.Minute}
	usual.SetDefaults()
	return []Alert{usual}
}

func (q Queue) checkAlerts() (problems []devices.Problem) {
	titles, destinations := map[string]bool{}, map[Destination]bool{}
	for i, a := range q.Alerts {
		at := strconv.Itoa(i)
		problems = slices.Concat(problems,
			require(a.Title() == "" || !titles[a.Title()], fmt.Sprintf("an earlier alert is called %q too; give this one a name of its own", a.Title()), "alerts", at),
			require(q.Mode != Synchronous || a.When != Depth && a.When != OldestWaiting, "nothing waits in a synchronous queue; watch error_rate or unhealthy_device", "alerts", at, "when"))
		titles[a.Title()] = true
	}
	for i, d := range q.Notify {
		problems = append(problems, require(d == Destination{} || !destinations[d], "is in the list already", "notify", strconv.Itoa(i))...)
		destinations[d] = true
	}
	return problems
}
