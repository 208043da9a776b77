// Writes objects.root and ntuple.root, whose layouts uproot can't write: root -b -q make.C
// Entry i has i % 3 jets, and every value follows from i.
#include <Math/Vector4D.h>
#include <ROOT/RNTupleModel.hxx>
#include <ROOT/RNTupleWriter.hxx>

void make() {
  const int entries = 6;
  {
    TFile file("objects.root", "RECREATE");
    TTree tree("Events", "");
    ROOT::Math::PtEtaPhiMVector mu1, mu2, dotted;
    TLorentzVector whole;
    std::vector<ROOT::Math::XYZTVector> jets;
    TClonesArray tracks("TVector2");
    std::vector<std::vector<float>> nested;
    struct { double x; int y; float v[2]; } leaves;
    int n;
    float cov[2][3], hits[2][2];
    tree.Branch("mu1", &mu1);
    tree.Branch("mu2", &mu2);
    tree.Branch("dotted.", &dotted);
    tree.Branch("whole", &whole, 32000, 0);
    tree.Branch("jets", &jets);
    tree.Branch("tracks", &tracks);
    tree.Branch("nested", &nested);
    tree.Branch("leaves", &leaves, "x/D:y/I:v[2]/F");
    tree.Branch("n", &n);
    tree.Branch("cov", cov, "cov[2][3]/F");
    tree.Branch("hits", hits, "hits[n][2]/F");
    for (int i = 0; i < entries; i++) {
      n = i % 3;
      mu1.SetCoordinates(10 + i, 1, 2, 3);
      mu2.SetCoordinates(20 + i, 1, 2, 3);
      dotted.SetCoordinates(30 + i, 1, 2, 3);
      whole.SetXYZT(50 + i, 1, 2, 100);
      leaves = {60. + i, -i, {1.f * i, 2.f * i}};
      jets.clear(), nested.clear(), tracks.Clear();
      for (int j = 0; j < n; j++) {
        jets.emplace_back(10 * i + j, 1, 2, 3);
        new (tracks[j]) TVector2(10 * i + j, 1);
        nested.push_back({10.f * i + j, 1});
        hits[j][0] = 10 * i + j, hits[j][1] = 1;
      }
      for (int k = 0; k < 6; k++) cov[k / 3][k % 3] = 10 * i + k;
      tree.Fill();
    }
    file.Write();
  }
  auto model = ROOT::RNTupleModel::Create();
  auto maybe = model->MakeField<std::optional<float>>("maybe");
  auto id = model->MakeField<std::optional<std::int64_t>>("id");
  auto list = model->MakeField<std::optional<std::vector<float>>>("list");
  auto gaps = model->MakeField<std::vector<std::optional<int>>>("gaps");
  auto array = model->MakeField<std::array<float, 2>>("array");
  auto cov = model->MakeField<std::array<std::array<float, 3>, 2>>("cov");
  auto pair = model->MakeField<std::pair<int, float>>("pair");
  auto mu = model->MakeField<ROOT::Math::PtEtaPhiMVector>("mu");
  auto jets = model->MakeField<std::vector<ROOT::Math::PtEtaPhiMVector>>("jets");
  auto either = model->MakeField<std::variant<int, float>>("either");
  auto name = model->MakeField<std::string>("name");
  auto bits = model->MakeField<std::bitset<2>>("bits");
  auto writer = ROOT::RNTupleWriter::Recreate(std::move(model), "Events", "ntuple.root");
  for (int i = 0; i < entries; i++) {
    *maybe = i % 2 ? std::optional<float>(i) : std::nullopt;
    *id = (1LL << 62) + i;
    *list = i % 2 ? std::optional(std::vector<float>{1.f * i}) : std::nullopt;
    *gaps = {i, std::nullopt};
    *array = {1.f * i, 2.f * i};
    for (int k = 0; k < 6; k++) (*cov)[k / 3][k % 3] = 10 * i + k;
    *pair = {i, 0.5f * i};
    mu->SetCoordinates(10 + i, 1, 2, 3);
    jets->clear();
    for (int j = 0; j < i % 3; j++) jets->emplace_back(10 * i + j, 1, 2, 3);
    *either = i;
    *name = i % 2 ? "s" : "b";
    *bits = i;
    writer->Fill();
    if (i == 3) writer->CommitCluster();
  }
}
