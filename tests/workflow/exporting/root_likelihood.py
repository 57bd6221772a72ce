"""Run by the generators' Python: ROOT's −ln L of a workspace, at each set of values given."""

import json
import sys

import ROOT

file = ROOT.TFile(sys.argv[1])
workspace = file.Get("combined")
model = workspace.obj("ModelConfig")
nll = model.GetPdf().createNLL(
    workspace.data("obsData"), GlobalObservables=model.GetGlobalObservables()
)
found = []
for values in json.load(sys.stdin):
    for name, value in values.items():
        workspace.var(name).setVal(value)
    found.append(nll.getVal())
print(json.dumps(found))
