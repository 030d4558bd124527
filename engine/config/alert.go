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

// IsInactivity reports whether the condition is about missing activity.
func (c Condition) IsInactivity() bool { return c == NothingReceived || c == NothingProcessed }

// An Alert is a rule that says when a queue needs an operator.
type Alert struct {
	When       Condition     `yaml:"when" required:"true" enum:"depth,oldest_waiting,open_errors,error_rate,nothing_received,nothing_processed,unhealthy_device" doc:"depth counts queued messages, without delayed ones, and oldest_waiting is the age of the first. open_errors counts errored messages, and error_rate is their share of the settled ones. unhealthy_device watches this queue's stage and, for the first queue, the devices before it."`
	Name       string        `yaml:"name" doc:"Tells apart two alerts with the same condition. The default is the condition."`
	Above      string        `yaml:"above" doc:"The limit: a count for depth and open_errors (default 0), a duration for oldest_waiting, or a percentage such as 5% for error_rate."`
	Over       time.Duration `yaml:"over" positive:"true" doc:"The period for error_rate, from 1m to 1h, rounded up by at most 30s. The default is 5m."`
	For        time.Duration `yaml:"for" doc:"How long the condition must hold before the alert opens. nothing_received and nothing_processed require it. They count from the last message, the window's opening or the rule's first load, downtime included."`
	ClearAfter time.Duration `yaml:"clear_after" doc:"How long the condition must be gone before the alert clears."`
	Window     *Window       `yaml:"window" doc:"When the alert applies. Without one it always does. An open alert clears when the window closes."`
}

// SetDefaults implements [Defaulter].
func (a *Alert) SetDefaults() { a.ClearAfter = time.Minute }

// EffectiveName returns the alert's name within its queue.
func (a Alert) EffectiveName() string { return cmp.Or(a.Name, string(a.When)) }

// RatePeriod returns the period over which an error rate is measured.
func (a Alert) RatePeriod() time.Duration { return cmp.Or(a.Over, 5*time.Minute) }

// Limit returns Above in messages, seconds or percent. It cannot fail for an alert of a valid channel.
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
		digits, hasPercentSign := strings.CutSuffix(above, "%")
		percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		inRange := 0 <= percent && percent < 100
		if err != nil || !hasPercentSign || !inRange {
			return 0, errors.New("error_rate needs a percentage below 100, as in above: 5%")
		}
		return percent, nil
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
	lacksTime := a.When.IsInactivity() && a.For <= 0 && a.Above == ""
	takesOver := a.When == ErrorRate || a.When == ""
	return slices.Concat(problems,
		require(!lacksTime, fmt.Sprintf("%s needs a time, as in for: 1h", a.When), "for"),
		require(a.Over == 0 || takesOver, "only error_rate is measured over a period; leave it out, or use for", "over"),
		require(time.Minute <= a.RatePeriod() && a.RatePeriod() <= time.Hour, "must be from 1m to 1h", "over"),
	)
}

// A Destination is one recipient of alert notices. Exactly one field is set.
type Destination struct {
	Webhook devices.Secret `yaml:"webhook" doc:"A URL to post each notice to, as JSON, with its id as Idempotency-Key. Only a 2xx counts as delivered."`
	Slack   devices.Secret `yaml:"slack" doc:"The URL of an incoming webhook that takes Slack's format."`
	Email   string         `yaml:"email" doc:"One address to write to, through the server's --smtp-server."`
	Queue   string         `yaml:"queue" doc:"A queue to store each notice in, as channel/queue. The message skips the devices before that queue, and its key is CHANNEL/QUEUE/NAME of the alert."`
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
	valid := err == nil && isOneOf(u.Scheme, "http https") && u.Hostname() != ""
	return require(valid, "write a whole URL that starts with https:// or http://", key)
}

// EffectiveAlerts returns the queue's alerts, or the default alert if the file has no alerts key.
// An empty list means no alerts.
func (q Queue) EffectiveAlerts() []Alert {
	if q.Alerts != nil {
		return q.Alerts
	}
	defaultAlert := Alert{When: UnhealthyDevice, For: 5 * time.Minute}
	defaultAlert.SetDefaults()
	return []Alert{defaultAlert}
}

func (q Queue) checkAlerts() (problems []devices.Problem) {
	titles := map[string]bool{}
	destinations := map[Destination]bool{}
	for i, a := range q.Alerts {
		index := strconv.Itoa(i)
		title := a.EffectiveName()
		duplicate := title != "" && titles[title]
		watchesBacklog := a.When == Depth || a.When == OldestWaiting
		problems = slices.Concat(problems,
			require(!duplicate, fmt.Sprintf("an earlier alert is called %q too; give this one a name of its own", title), "alerts", index),
			require(q.Mode != Synchronous || !watchesBacklog,
				"nothing waits in a synchronous queue; watch error_rate or unhealthy_device", "alerts", index, "when"),
		)
		titles[title] = true
	}
	for i, d := range q.Notify {
		duplicate := d != Destination{} && destinations[d]
		problems = append(problems, require(!duplicate, "is in the list already", "notify", strconv.Itoa(i))...)
		destinations[d] = true
	}
	return problems
}
