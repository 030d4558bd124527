package config

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

var onComplete = path{"on_complete"}

// recordSummaryTarget checks the form of a device's on_complete, and keeps it to check it when every file has been read.
func (f *channelFile) recordSummaryTarget(n *yaml.Node, device Device) {
	route := Route{To: device.SummaryQueue()}
	if route.To == "" || f.findings.skipped.overlaps(onComplete) {
		return
	}
	if problems := route.Validate(); problems != nil {
		f.findings.report(f.doc.locate(n, onComplete), onComplete, "%s", problems[0].Text)
		return
	}
	f.recordTarget(n, onComplete, route)
}

// checkSummaries reports each on_complete that cannot work at its position in the channel.
func (f *channelFile) checkSummaries(all []decodedDevice) {
	for i, device := range all {
		to := device.SummaryQueue()
		if to == "" || i+1 == len(all) || all[i+1].Queue == nil {
			continue
		}
		isTarget := func(d decodedDevice) bool { return f.channel.Name+"/"+d.Name == to }
		switch {
		case all[i+1].Queue.Mode == Synchronous:
			f.reportSetting(device, onComplete, "a synchronous queue answers the source when the parts have ended, so it makes no summary; change its mode")
		case slices.ContainsFunc(all[:i+2], isTarget):
			f.reportSetting(device, onComplete, "the summary would be split or taken for a part; name a queue in another channel")
		}
	}
}
