package remote

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/remote/wire"
	"github.com/sluice-engine/sluice/internal/httpcall"
)

// Rehearse implements [devices.Rehearser]. Each sending is one message as the other side would read it.
func (c Config) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	client, err := newClient(c, httpcall.StandIn(func(ctx context.Context, request devices.Sending) devices.StandIn {
		messages, err := wire.Decode(request.Body)
		if err != nil {
			return devices.StandIn{Refusal: err.Error()}
		}
		var answer wire.Answer
		for _, m := range messages {
			reply := outside(ctx, devices.Sending{Target: request.Target, Headers: headersOf(m), Body: m.Body()})
			switch {
			case reply.Outage != "" || reply.Status >= http.StatusMultipleChoices:
				return reply
			case reply.Refusal != "":
				answer.Results = append(answer.Results, wire.Result{Status: wire.Refused, Reason: reply.Refusal})
			default:
				answer.Results = append(answer.Results, wire.Result{Status: wire.Stored, ID: "1"})
			}
		}
		body, _ := json.Marshal(answer) // strings always encode
		return devices.StandIn{Body: body}
	}))
	return sender{client}, err
}

func headersOf(m *devices.Message) map[string]string {
	headers := make(map[string]string, len(m.Meta)+1)
	for name, value := range m.Meta {
		headers[name] = value.Data
	}
	if m.Key != "" {
		headers["$key"] = m.Key
	}
	return headers
}
