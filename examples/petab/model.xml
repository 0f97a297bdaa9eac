<?xml version="1.0" encoding="UTF-8"?>
<!-- A protein is made and decays. An inducer speeds its synthesis from the time `onset`:
     d protein / dt = basal + induction * inducer * [time >= onset] - decay * protein. -->
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2">
  <model id="induction_model">
    <listOfCompartments>
      <compartment id="cell" spatialDimensions="3" size="2" constant="true"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="protein" compartment="cell" initialConcentration="0" hasOnlySubstanceUnits="false" boundaryCondition="false" constant="false"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="basal" value="1" constant="true"/>
      <parameter id="induction" value="1" constant="true"/>
      <parameter id="decay" value="1" constant="true"/>
      <parameter id="inducer" value="0" constant="true"/>
      <parameter id="onset" value="1" constant="true"/>
    </listOfParameters>
    <listOfReactions>
      <reaction id="turnover" reversible="true">
        <listOfProducts>
          <speciesReference species="protein" stoichiometry="1" constant="true"/>
        </listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>cell</ci>
              <apply><plus/>
                <ci>basal</ci>
                <piecewise>
                  <piece>
                    <apply><times/><ci>induction</ci><ci>inducer</ci></apply>
                    <apply><geq/><csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">t</csymbol><ci>onset</ci></apply>
                  </piece>
                  <otherwise><cn>0</cn></otherwise>
                </piecewise>
                <apply><times/><cn>-1</cn><ci>decay</ci><ci>protein</ci></apply>
              </apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
