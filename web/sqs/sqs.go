// Package sqs serves the SQS browser: its routes in the API and its pages in the console.
// It is the only package under web that imports a concrete device.
package sqs

import (
	"context"
	"net/http"

	sqsdevice "github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

// A Server serves the SQS browser for the server in package web, which supplies both fields.
type Server struct {
	// As returns the node's operations, redacted for the caller in the context.
	As func(context.Context) *operate.Operator
	// Render writes the named page of the console.
	Render func(w http.ResponseWriter, r *http.Request, status int, name string, page any) error
}

// Routes returns the browser's routes. Each reaches SQS with the settings of one of a channel's devices. None
// accepts an endpoint, a queue's URL or credentials from its caller.
func (s *Server) Routes() []route.Route {
	const queues = route.APIRoot + "/channels/{channel}/devices/{device}/sqs/queues"
	return []route.Route{
		route.Page("/sqs", auth.Viewer, s.showList),
		route.Page(queuePattern, auth.Viewer, s.showQueue),
		route.Form(queuePattern+"/redrive", auth.Operator, "redrive dead letters", inBrowser(s, submitRedrive)),
		route.Get(queues, auth.Viewer,
			"Lists the SQS queues that the device's credentials can reach: 50 by default, and at most 1,000. "+
				"A queue whose attributes cannot be read has only name, url, type and error.",
			ofBrowser(s, getQueues)).
			WithQuery("prefix", "limit", "cursor"),
		route.Get(queues+"/{name}", auth.Viewer, "Gives an SQS queue's depth and settings. Only this route gives dead_letter_sources.",
			ofBrowser(s, getQueue)),
		route.Post(queues+"/{name}/messages", auth.Operator, "send to SQS",
			"Sends a message to an SQS queue. Only body is required, and delay is a duration such as 30s.", inBrowser(s, postMessage)),
		route.Get(queues+"/{name}/redrives", auth.Viewer,
			"Lists a dead-letter queue's last ten redrives, newest first. "+
				"The state is running, completed, failed, cancelling, cancelled, or started if SQS does not report on the task.",
			ofBrowser(s, getRedrives)),
		route.Post(queues+"/{name}/redrives", auth.Operator, "redrive dead letters",
			"Moves dead letters back to their own queues, or to the queue named by to. The rate is at most 500 a second. "+
				"The response is 409 while another redrive runs.",
			inBrowser(s, postRedrive)),
	}
}

// Devices lists the devices through which SQS can be browsed, each as "channel/device".
func Devices(in *inspect.Inspector, channels ...inspect.ChannelStatus) (names []string) {
	for _, c := range channels {
		for _, d := range c.Devices {
			settings, _, _ := in.Settings(c.Name, d.Name) // it fails only for a device that a reload has just removed
			if _, ok := settings.(sqsdevice.Browsable); ok {
				names = append(names, c.Name+"/"+d.Name)
			}
		}
	}
	return names
}
