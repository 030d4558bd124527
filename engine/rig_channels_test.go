package engine_test

import (
	"fmt"
	"strings"
)

// queueChannel returns a channel that begins with its queue, q.
func queueChannel(name, settings string, rest ...string) string {
	return fmt.Sprintf("name: %s\ndevices:\n- {name: q, type: queue, %s}\n%s", name, settings, strings.Join(rest, ""))
}

// sourceless returns a channel that begins with its queue, which is named q.
func sourceless(name string, rest ...string) string {
	return "name: " + name + "\ndevices:\n- {name: q, type: queue}\n" + strings.Join(rest, "")
}

// otherChannel has the queue other/q, with the given settings, before the device two.
func otherChannel(settings string) string {
	return "name: other\ndevices:\n- {name: q, type: queue, " + settings + "}\n" + two
}

func branchToAll(targets ...string) string {
	return "- {name: fork, type: branch, routes: [{to: " + strings.Join(targets, "}, {to: ") + "}]}\n"
}

// named returns a device of the type one.
func named(name string) string { return "- {name: " + name + ", type: one}\n" }

// withPreQueue puts devices between a channel's tap and its queue.
func withPreQueue(file string, preQueue ...string) string {
	return strings.Replace(file, "- {name: q,", strings.Join(preQueue, "")+"- {name: q,", 1)
}

// withSource returns the channel c with another source than the tap.
func withSource(settings string) string {
	return strings.Replace(channel("", one), "type: tap", settings, 1)
}

func withQueueNamed(name, file string) string {
	return strings.Replace(file, "{name: q,", "{name: "+name+",", 1)
}

func withChannelNamed(name, file string) string {
	return strings.Replace(file, "name: c\n", "name: "+name+"\n", 1)
}
