"""What real ROOT gives. This runs in ROOT's own Python, which has no sigsift.

It reads {"file", "tree", "friend", "formulas", "frames"} as JSON, and prints each expression's
value in every event: null where TTreeFormula skips the event, and no list where ROOT refuses it.
"""

import json
import sys

import ROOT

ROOT.gErrorIgnoreLevel = ROOT.kFatal
ROOT.gInterpreter.Declare("""
std::vector<double> evaluated(TTree* tree, const char* text) {
    TTreeFormula formula("formula", text, tree);
    std::vector<double> values;
    for (Long64_t entry = 0; formula.GetNdim() && entry < tree->GetEntries(); ++entry) {
        tree->LoadTree(entry);
        values.push_back(formula.GetNdata() ? formula.EvalInstance(0) : NAN);
    }
    return values;
}
""")

request = json.load(sys.stdin)
file = ROOT.TFile(request["file"])
tree = file.Get(request["tree"])
if friend := request.get("friend"):
    tree.AddFriend("sigsift", friend)
found = {text: list(ROOT.evaluated(tree, text)) for text in request.get("formulas", [])}
for text in request.get("frames", []):
    column = ROOT.RDataFrame(tree).Define("value", f"double({text})").Take["double"]("value")
    found[text] = list(column.GetValue())
json.dump(found, sys.stdout)
